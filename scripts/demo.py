"""Trains on the sample log, then plays visitors and attackers to the real daemon, live."""

import json
import subprocess
import sys
import time
from ipaddress import ip_address, ip_network
from pathlib import Path
from select import select
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.table import Table
from rich.text import Text

from simulator import START, Traffic, play
from simulator.sample import SAMPLE_LOG, SAMPLE_SITE
from simulator.server import BEEIDS, Server, watched_server

SECONDS = 12
SETTLING = 4  # the daemon may hold a thin case for 2 s before it decides
SCRATCH_LOG_ONLY = "watch_ssh = false\nverify_crawlers = false\nhost.processes = false\n"

VISITORS = [
    *["visitor"] * 12,
    *["returning_visitor", "searcher", "mistyper", "old_link_visitor", "redirected_visitor"],
    *["forgetful_user", "administrator", "crawler", "link_preview", "dead_stream"],
]
ATTACKERS = ["fast_scanner", "probe", "exploiter", "guesser", "device_exploit", "proxy_test"]

console = Console(highlight=False, markup=False)


def cast() -> Traffic:
    """Return the clients' traffic at its natural pace, with arrivals in the first seconds."""
    traffic = Traffic()
    for kinds in (VISITORS, ATTACKERS):
        for number, kind in enumerate(kinds):
            at = START + number / len(kinds) * SECONDS / 2
            # Many arrivals are spread over hours; take one that is brisk enough to watch.
            takes = (play(SAMPLE_SITE, kind, at, seed).until(START + SECONDS) for seed in range(25))
            traffic += max(takes, key=lambda take: len(take.lines))
    return traffic


def perform(traffic: Traffic, server: Server) -> None:
    shift = time.time() - START
    for line in traffic.lines:
        show_alerts(server, until=line.time + shift)
        server.log.write(line._replace(time=line.time + shift).encode())
    show_alerts(server, until=time.time() + SETTLING)


def show_alerts(server: Server, until: float) -> None:
    while select([server.syslog], [], [], max(0, until - time.time()))[0]:
        alert = server.syslog.recv(8192).decode()
        console.print(f"syslog: {alert}", style="dim", no_wrap=True, overflow="ellipsis")


def reasons_for_bans(traffic: Traffic, server: Server) -> dict[str, str]:
    """Ask `beeids bans` which of the clients are banned, and why."""
    listing = subprocess.check_output([*BEEIDS, "bans", "--config", server.settings, "--json"])
    return {
        address: ban["reason"]
        for ban in map(json.loads, listing.splitlines())
        for address in traffic.clients
        if ip_address(address) in ip_network(ban["source"])
    }


def report(traffic: Traffic, reasons: dict[str, str]) -> bool:
    """Show the outcome, and return whether attackers were banned and nobody else."""
    table = Table("Client", "Played", "Banned because", box=None)
    for address, client in traffic.clients.items():
        if client.hostile or address in reasons:
            table.add_row(address, client.kind, Text(reasons.get(address, "(not banned)")))
    console.print(table)
    attackers = {address for address, client in traffic.clients.items() if client.hostile}
    visitors = traffic.clients.keys() - attackers
    caught, wronged = attackers & reasons.keys(), visitors & reasons.keys()
    console.print(f"\nAttackers banned: {len(caught)} of {len(attackers)}", style="bold")
    console.print(f"Visitors banned: {len(wronged)} of {len(visitors)}", style="bold")
    return bool(caught) and not wronged


def main() -> None:
    traffic = cast()
    with TemporaryDirectory(prefix="beeids-demo-") as scratch:
        folder = Path(scratch)
        console.rule("1. Learn from logs/access.log, which has attacks in it and no labels")
        subprocess.run([*BEEIDS, "train", SAMPLE_LOG, "--model", folder / "model"], check=True)
        console.rule(f"2. Play {len(traffic.clients)} clients to the daemon for {SECONDS} s")
        with watched_server(folder, SCRATCH_LOG_ONLY) as server:
            perform(traffic, server)
            reasons = reasons_for_bans(traffic, server)
    console.rule("3. The bans (recorded only: the demo leaves the firewall alone)")
    sys.exit(0 if report(traffic, reasons) else 1)


if __name__ == "__main__":
    main()
