import json
import random
import socket
from contextlib import ExitStack

from beeids.alarm.host import HostWatch
from beeids.collect.host.load import HostSampler

HOUR = 3600
STEP = 60


class Host:
    """A host that is ten times busier by day, and has a spike now and then."""

    def __init__(self):
        self.watch, self.time, self.random = HostWatch(None), 0, random.Random(1)

    def run(self, hours, **forced):
        notices = []
        for _ in range(int(hours * HOUR / STEP)):
            self.time += STEP
            load = self.random.uniform(0.5, 1) * (1 if self.time // HOUR % 24 > 8 else 0.1)
            sample = {
                "cpu": 100 if self.time % 6000 == 0 else 50 * load,
                "memory": 40 + 10 * load,
                "received": 1e6 * load,
                "sent": 9e6 * load,
                "connections": 400 * load,
            }
            notices += self.watch.feed(self.time, sample | forced)
        return notices


def test_an_ordinary_host_is_quiet_from_its_first_hour():
    host = Host()
    assert host.run(96) == []
    assert not host.watch.strained


def test_an_incident_gives_one_notice_and_strains_the_host_while_it_lasts():
    host = Host()
    host.run(48)
    (notice,) = host.run(3, cpu=99, connections=9000)
    assert "CPU use has stayed at 99%" in notice.reason
    assert "connections" in notice.reason
    assert host.watch.strained
    assert host.run(1) == []
    assert not host.watch.strained
    assert len(host.run(1, memory=97)) == 1


def test_unusual_but_bearable_load_is_told_of_without_strain():
    host = Host()
    host.run(48)
    assert len(host.run(1, memory=75)) == 1
    assert not host.watch.strained


def test_a_host_that_is_always_busy_is_not_strained():
    host = Host()
    assert host.run(48, cpu=95) == []
    assert not host.watch.strained


def test_a_nightly_job_is_told_of_once_at_most():
    host = Host()
    notices = [notice for _ in range(12) for notice in host.run(23) + host.run(1, cpu=100)]
    assert len(notices) == 1


def test_the_range_and_an_open_incident_survive_a_restart():
    host = Host()
    host.run(48)
    assert len(host.run(0.5, cpu=99)) == 1
    host.watch = HostWatch(json.loads(json.dumps(host.watch.state())))
    assert host.run(0.5, cpu=99) == []
    assert host.watch.strained


def test_the_sampler_counts_real_connections_and_suits_the_watch():
    sampler = HostSampler()
    with ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=128))
        for _ in range(100):
            stack.enter_context(socket.create_connection(server.getsockname()))
        sample = sampler.sample()
    assert sample["connections"] >= 200
    assert 0 < sample["memory"] <= 100
    assert sample.keys() == HostWatch(None).state().keys()
