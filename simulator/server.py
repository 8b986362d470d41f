"""A stand-in for a server: a scratch log and syslog socket, watched by the real daemon."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

BEEIDS = [sys.executable, "-m", "beeids"]

_SETTINGS = """\
state_dir = "state"
model = "model"
logs = [{path = "access.log"}]
quarantine.backend = "none"
alerts.syslog = "syslog"
"""
_SECONDS_TO_START = 30


@dataclass(frozen=True)
class Server:
    pid: int  # the daemon's
    settings: Path
    log: BinaryIO
    syslog: socket.socket


@contextmanager
def watched_server(folder: Path, more_settings: str = "") -> Iterator[Server]:
    """Run the daemon on the model in `folder`, without a firewall, and wait until it is ready."""
    settings = folder / "beeids.toml"
    settings.write_text(_SETTINGS + more_settings)
    output = folder / "daemon.txt"
    with (
        (folder / "access.log").open("ab", buffering=0) as log,
        output.open("wb") as messages,
        _listen(folder / "syslog") as syslog,
        _listen(folder / "notify") as notify,
        subprocess.Popen(
            [*BEEIDS, "daemon", "--config", str(settings)],
            env=os.environ | {"NOTIFY_SOCKET": notify.getsockname()},
            stdout=messages,
            stderr=messages,
        ) as daemon,
    ):
        try:
            if not _reports_ready(notify):
                sys.exit(f"The daemon did not start:\n{output.read_text()}")
            yield Server(daemon.pid, settings, log, syslog)
            if daemon.poll() is not None:
                sys.exit(f"The daemon stopped early:\n{output.read_text()}")
        finally:
            daemon.terminate()


def _listen(path: Path) -> socket.socket:
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    listener.bind(str(path))
    return listener


def _reports_ready(notify: socket.socket) -> bool:
    notify.settimeout(_SECONDS_TO_START)
    try:
        while b"READY=1" not in notify.recv(4096):
            pass
    except TimeoutError:
        return False
    return True
