"""Ties a new script to a client that sent data as it appeared, and was the first to ask for it."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import unquote

import numpy as np

from beeids.addresses import source_of
from beeids.events import Batch, Request
from beeids.features.host import Chain
from beeids.features.host.files import NewScript
from beeids.features.host.traffic import KEPT_SECONDS, NEAR_SECONDS, Traffic, shown, writes_in
from beeids.text import printable

OPEN_SECONDS = 3600.0  # for which a new script waits for its first request
MOST_OPEN = 20
HABITUAL_WRITES = 10  # a client with so many just before is near whatever happens


@dataclass
class _Lead:
    script: NewScript
    writes: dict[int, str] = field(default_factory=dict)  # by source, its last one near the script
    earlier_writes: Counter[int] = field(default_factory=Counter)
    closed: bool = False

    def follow(self, lines: Batch) -> Iterator[Chain]:
        script = self.script
        asks = lines.request.numbers(self._asks_for_it, bool)
        asks &= (lines.status != 404) & (lines.time >= script.time - NEAR_SECONDS)
        first = int(asks.argmax()) if asks.any() else len(lines)
        since = lines.time[:first] - script.time
        if (since <= NEAR_SECONDS).any():
            for row in np.flatnonzero(writes_in(lines)[:first] & (since <= NEAR_SECONDS)).tolist():
                source = source_of(lines.address[row])
                if since[row] < -NEAR_SECONDS:
                    self.earlier_writes[source] += 1
                else:
                    self.writes[source] = shown(lines, row)
        self.closed = first < len(lines) or bool((since > OPEN_SECONDS).any())
        if first < len(lines) and (source := source_of(lines.address[first])) in self.writes:
            steps = self.writes[source], f"new script {printable(script.path)}", shown(lines, first)
            habitual = self.earlier_writes[source] >= HABITUAL_WRITES
            yield Chain(source, lines.take(np.array([first])), steps, script.in_uploads, habitual)

    def _asks_for_it(self, line: bytes) -> bool:
        """Where the web root begins is unknown, so the name and its folder must both match."""
        folder, _, name = self.script.path.rpartition("/")
        if b"%" not in line and name.encode(errors="replace") not in line:
            return False
        parts = PurePosixPath(unquote(Request.parse(line).path, errors="surrogateescape")).parts
        if name not in parts[1:]:
            return False
        folders = parts[1 : parts.index(name)]
        if folders:
            return folders[-1] == folder.rpartition("/")[2]
        # Every site has an index at its top, and sites put empty ones in new folders.
        return not (self.script.in_uploads or name.lower().startswith(("index.", "default.")))


class Chains:
    """The log and the file watcher may be read in either order."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self._leads: deque[_Lead] = deque(maxlen=MOST_OPEN)

    def open(self, script: NewScript) -> Iterator[Chain]:
        lead = _Lead(script)
        yield from lead.follow(self._traffic.since(script.time - KEPT_SECONDS))
        if not lead.closed:
            self._leads.append(lead)

    def read(self, batch: Batch) -> Iterator[Chain]:
        for lead in list(self._leads):
            yield from lead.follow(batch)
            if lead.closed:
                self._leads.remove(lead)
