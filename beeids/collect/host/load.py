"""Samples the host's load."""

import time
from contextlib import suppress
from pathlib import Path

import psutil


class HostSampler:
    """Each sample covers the time since the one before."""

    def __init__(self) -> None:
        psutil.cpu_percent()  # the first reading only sets the starting point
        self._time, self._traffic = time.monotonic(), psutil.net_io_counters(pernic=True)

    def sample(self) -> dict[str, float]:
        """Return `cpu` and `memory` in percent, `received` and `sent` in bytes a second, and
        the number of TCP `connections`."""
        now, traffic = time.monotonic(), psutil.net_io_counters(pernic=True)
        # An interface that has just come or gone, as a container's does, is not a burst.
        pairs = [
            (self._traffic[n], traffic[n]) for n in traffic.keys() & self._traffic.keys() - {"lo"}
        ]
        seconds = max(now - self._time, 1e-3)
        self._time, self._traffic = now, traffic
        return {
            "cpu": psutil.cpu_percent(),
            "memory": psutil.virtual_memory().percent,
            "received": sum(new.bytes_recv - old.bytes_recv for old, new in pairs) / seconds,
            "sent": sum(new.bytes_sent - old.bytes_sent for old, new in pairs) / seconds,
            "connections": _tcp_sockets(),
        }


def _tcp_sockets() -> int:
    """Ask for the kernel's own count: psutil lists every socket, which is slow in a flood."""
    total = 0
    for name in ("sockstat", "sockstat6"):
        with suppress(OSError):  # IPv6 may be switched off
            for line in Path(psutil.PROCFS_PATH, "net", name).read_text().splitlines():
                if line.startswith("TCP"):
                    total += int(line.split()[2])  # TCP: inuse 12 orphan 0 ...
    return total
