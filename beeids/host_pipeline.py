"""What happens on the host in, alerts out. Like `Pipeline`, it does no I/O and reads no clock."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from beeids.alarm.incidents import Incidents
from beeids.events import Batch, Notice
from beeids.events.files import FileEvent
from beeids.events.load import Load
from beeids.events.processes import ProcessEvent
from beeids.features.host import Chain, HostSighting
from beeids.features.host.chains import Chains
from beeids.features.host.files import Files, NewScript
from beeids.features.host.load import Loads
from beeids.features.host.programs import Programs
from beeids.features.host.traffic import Traffic
from beeids.memory import Memory


class HostPipeline:
    """It bans nobody: a `Chain` is for the `Pipeline` to judge, under its safety rules."""

    def __init__(self, memory: Memory) -> None:
        self._loads, self._programs, self._files = Loads(memory), Programs(memory), Files(memory)
        self._traffic = Traffic()
        self._chains = Chains(self._traffic)
        self._incidents = Incidents(memory)

    @property
    def strained_since(self) -> float | None:
        return self._loads.strained_since

    def feed_lines(self, batch: Batch) -> list[Chain]:
        self._traffic.add(batch)
        return list(self._chains.read(batch))

    def feed_load(self, load: Load) -> list[Notice]:
        return self._alerts(self._loads.observe(load))

    def feed_processes(self, events: Iterable[ProcessEvent]) -> list[Notice]:
        return self._alerts(self._programs.observe(events))

    def feed_files(self, events: Iterable[FileEvent], now: float) -> Iterator[Notice | Chain]:
        found = [*self._files.observe(events), *self._files.release(now)]
        yield from self._chains.open([item for item in found if isinstance(item, NewScript)])
        yield from self._alerts(item for item in found if isinstance(item, HostSighting))

    def _alerts(self, sightings: Iterable[HostSighting]) -> list[Notice]:
        return [
            replace(notice, reason=f"{notice.reason} {self._requests_behind(sighting)}".rstrip())
            for sighting in sightings
            for notice in self._incidents.judge(sighting)
        ]

    def _requests_behind(self, sighting: HostSighting) -> str:
        if sighting.topic != "host":
            return self._traffic.senders(sighting.time)
        # Strain often begins as a spike, and the incident's one alert is then the spike's.
        surging = sighting.values.keys() & {"strain", "spike"}
        return self._traffic.busiest(sighting.time) if surging else ""
