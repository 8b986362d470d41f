"""Lines stamped now: a simulated site on an endless loop, attacks, and new clients."""

import socket
import time
from functools import cache

from simulator import Line, Traffic, simulate
from simulator.sample import SAMPLE_SITE

PROBES = ["/.env", "/.git/config", "/cgi-bin/../../../../etc/passwd", "/.aws/credentials"]
_VISITORS, _ATTACKERS, _CROWD = 240 << 24, 250 << 24, 252 << 24


@cache
def site_traffic() -> Traffic:
    """Enough for a model that the daemon will not think outgrown."""
    return simulate(SAMPLE_SITE, days=14)


def attacker(number: int) -> str:
    return _address(_ATTACKERS + number * 257 % (2 << 24))


def attack(address: str) -> bytes:
    start = f'{address} - - [{_stamp()}] "GET '
    return "".join(f'{start}{path} HTTP/1.1" 404 153 "-" "-"\n' for path in PROBES).encode()


def newcomers(first: int, count: int) -> bytes:
    """One request each, from sources never seen before. Every other one is an IPv6 /64."""
    stamp, lines = _stamp(), _mostly_harmless()
    return "".join(
        f"{_address(_CROWD + n) if n % 2 else f'2001:db8:{n >> 16:x}:{n & 0xFFFF:x}::1'} - - "
        f"[{stamp}] {lines[n % len(lines)].rest}\n"
        for n in range(first, first + count)
    ).encode()


class Replay:
    """On each lap the clients, attackers among them, come from new addresses, up to `laps`."""

    def __init__(self, laps: int = 1000) -> None:
        self.written = 0
        self._laps = laps
        numbers = {address: number for number, address in enumerate(site_traffic().clients)}
        self._lines = [(numbers[line.address], line.rest) for line in site_traffic().lines]
        self._clients = len(numbers)
        self._addresses: list[str] = []

    def take(self, count: int) -> bytes:
        stamp, text = _stamp(), list[str]()
        while count > 0:
            lap, start = divmod(self.written, len(self._lines))
            if not start:
                first = lap % self._laps * self._clients
                numbers = range(first, first + self._clients)
                self._addresses = [_address(_VISITORS + n * 257 % (8 << 24)) for n in numbers]
            part = self._lines[start : start + count]
            text += [f"{self._addresses[client]} - - [{stamp}] {rest}\n" for client, rest in part]
            self.written += len(part)
            count -= len(part)
        return "".join(text).encode()


@cache
def _mostly_harmless() -> list[Line]:
    lines, clients = site_traffic().lines, site_traffic().clients
    return [
        line for n, line in enumerate(lines) if n % 10 == 0 or not clients[line.address].hostile
    ]


def _address(number: int) -> str:
    return socket.inet_ntoa(number.to_bytes(4))


def _stamp() -> str:
    return time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime())
