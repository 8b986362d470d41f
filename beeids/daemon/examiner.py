"""Has files read by `file_reader`, so that no file and no model can cost the caller its memory."""

import json
import os
import signal
import socket
import subprocess
import sys
from io import FileIO
from pathlib import Path
from typing import Any

from beeids.collect.host.files.reading import stamp_of
from beeids.errors import BeeidsError
from beeids.events.files import Verdict

# For one file.
MOST_SECONDS = 3.0  # of CPU
MOST_MEGABYTES = 256
PATIENCE = 60.0  # seconds by the clock, for a mount that hangs or a host that is swamped


class Reader:
    """It starts a child when asked, and another after a file that was the end of one."""

    def __init__(self, model: Path | None = None) -> None:
        self._arguments = [str(model)] if model else []
        self._child: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def read(self, name: bytes, file: FileIO) -> Any:
        """Return the fields of a verdict or a sample, or else the reason as a string."""
        if self._child and self._child[0].poll() is not None:
            self.close()
        process, line = self._child or self._start()
        try:
            socket.send_fds(line, [name], [file.fileno()])
            return _received(line)
        except OSError as error:
            self.close()
            if isinstance(error, TimeoutError):
                return f"it was not read within {PATIENCE:g} s"
            if process.returncode == -signal.SIGPROF:
                return f"reading it takes more than {MOST_SECONDS:g} s"
            return "its parser failed on it"

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            process, line = child
            process.kill()
            process.wait()
            line.close()

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        # Without -P, a numpy.py among the files in the working folder would be run.
        command = [sys.executable, "-P", "-m", "beeids.daemon.file_reader", *self._arguments]
        try:
            line, its_end = socket.socketpair()
            with its_end:
                quiet = subprocess.DEVNULL
                process = subprocess.Popen(
                    command, stdin=its_end.fileno(), stdout=quiet, stderr=quiet, process_group=0
                )
            self._child = process, line
            complaint = _received(line)
        except OSError as error:
            complaint = f"The process that reads files did not start ({error}). Check for memory."
        if complaint:
            self.close()
            raise BeeidsError(complaint)
        return process, line


def _received(line: socket.socket) -> Any:
    line.settimeout(PATIENCE)
    text = b""
    while not text.endswith(b"\n"):
        if not (more := line.recv(1 << 20)):
            raise ConnectionError("it has ended")
        text += more
    return json.loads(text)


class Examiner:
    """Gives verdicts by the model that is at a path at that moment."""

    def __init__(self, model: Path) -> None:
        self._model, self._reader = model, Reader(model)
        self._stamp: bytes | None = None
        self._refusal: str | None = None  # of the model with that stamp

    @property
    def has_model(self) -> bool:
        return os.path.lexists(self._model)

    def verdict(self, name: bytes, file: FileIO) -> Verdict:
        try:
            stamp = stamp_of(self._model.stat())
        except OSError:  # the reader will say what is wrong
            stamp = None
        if stamp != self._stamp:
            self.close()
            self._stamp = stamp
        if self._refusal:
            raise BeeidsError(self._refusal)
        try:
            answer = self._reader.read(name, file)
        except BeeidsError as error:
            self._refusal = str(error)
            raise
        return Verdict(reason=answer) if isinstance(answer, str) else Verdict(*answer)

    def close(self) -> None:
        self._refusal = None
        self._reader.close()
