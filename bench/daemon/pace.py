"""The daemon's cost and delay at each rate of lines, from none to 100,000 a second."""

import time
from random import Random
from statistics import median, quantiles

import click

from bench.daemon.stage import seconds_to_drop, staged
from bench.daemon.traffic import Replay, attack, attacker


@click.command()
@click.option("--seconds", default=60, show_default=True, help="For each of the two rates.")
def rest(seconds: int) -> None:
    """Memory and CPU with the default settings, at rest and at 10 lines a second."""
    with staged("") as stage:
        time.sleep(3)
        stage.report("at rest, CPU", stage.share_of_a_core(seconds), "%", 0.5)
        stage.report("at rest, memory", stage.megabytes(), "MB", 80)
        with stage.replaying(Replay(), 10):
            stage.report("at 10 lines a second, CPU", stage.share_of_a_core(seconds), "%", 2)
        stage.report("at 10 lines a second, memory", stage.megabytes(), "MB", 80)


@click.command()
@click.option("--rate", default=100_000, show_default=True)
@click.option("--seconds", default=20, show_default=True)
@click.option("--laps", default=1, show_default=True, help="Before clients return; each bans 700.")
def load(rate: int, seconds: int, laps: int) -> None:
    """Whether it keeps up with a site's traffic, attackers and all, played very fast."""
    with staged() as stage:
        replay, before = Replay(laps), stage.cpu()
        with stage.replaying(replay, rate):
            time.sleep(seconds)
        ended = time.monotonic()
        stage.wait(lambda: stage.status()["lines"] >= replay.written, 0.1)
        stage.report("behind at the end", time.monotonic() - ended, "s", 1)
        stage.report("kept waiting for a core", stage.starved(), "s")
        stage.report("lines", replay.written)
        stage.report("bans", stage.status()["bans"])
        stage.report(
            "lines a CPU second, nft included", int(replay.written / (stage.cpu() - before))
        )
        stage.report("peak memory", stage.megabytes("VmHWM"), "MB", 250)


@click.command()
@click.option("--rate", default=10_000, show_default=True)
@click.option("--attacks", default=200, show_default=True, type=click.IntRange(2))
def latency(rate: int, attacks: int) -> None:
    """The time from an attack's lines being written to its packets being dropped."""
    with staged() as stage, stage.replaying(Replay(), rate):
        delays, rng = [], Random(0)
        for address in map(attacker, range(attacks)):
            time.sleep(rng.uniform(0, 0.1))  # so as not to fall in step with the daemon's turns
            delays.append(1000 * seconds_to_drop(stage, address, attack(address)))
        stage.report("median", median(delays), "ms")
        stage.report("99th percentile", quantiles(delays, n=100, method="inclusive")[-1], "ms", 250)
        stage.report("longest", max(delays), "ms")


COMMANDS = [rest, load, latency]
