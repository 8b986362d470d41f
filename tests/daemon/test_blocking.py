"""The daemon with the real firewall, in network namespaces."""

import shlex
import threading
import time
from contextlib import closing, contextmanager

import pytest

from tests.rig.daemon import PROBES, attack
from tests.rig.network import (
    SCANNER,
    SCANNER6,
    SCANNER6_SIBLING,
    SERVER,
    SERVER6,
    VISITOR,
    VISITOR6,
    Namespace,
)
from tests.rig.waiting import program, wait_for
from tests.rig.web import NGINX, connection, get

LOCATIONS = 'location = / { return 200 "home"; } location / { return 404; }'
RSYSLOG = """
module(load="imuxsock" SysSock.Use="off")
input(type="imuxsock" Socket="{socket}")
if $programname == "beeids" then action(type="omfile" file="{file}")
"""


@pytest.fixture
def nginx(host, outside, tmp_path):
    (tmp_path / "nginx.conf").write_text(NGINX.format(folder=tmp_path, locations=LOCATIONS))
    host.start(program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf")
    wait_for((tmp_path / "nginx.pid").exists)


@pytest.fixture
def rsyslog(host, tmp_path, sockets):
    socket, file = sockets / "rsyslog", tmp_path / "messages"
    file.touch()
    (tmp_path / "rsyslog.conf").write_text(RSYSLOG.format(socket=socket, file=file))
    host.start(program("rsyslogd"), "-n", "-iNONE", "-f", tmp_path / "rsyslog.conf")
    wait_for(socket.exists)
    return socket, file


def scan(namespace, source):
    for path in PROBES:
        try:
            with connection(namespace, source, patience=0.3) as http:
                get(http, path)
        except TimeoutError:
            return


@contextmanager
def visiting(namespace):
    """Keep ordinary clients coming, and collect the status or the failure of each visit."""
    answers, done = [], threading.Event()

    def visit():
        while not done.wait(0.05):
            for source in VISITOR, VISITOR6:
                try:
                    with connection(namespace, source, patience=0.9) as http:
                        answers.append(get(http, "/"))
                except OSError as error:
                    answers.append(error)

    visitor = threading.Thread(target=visit)
    visitor.start()
    try:
        yield answers
    finally:
        done.set()
        visitor.join()


def test_a_scanner_is_cut_off_and_let_back_while_visitors_are_served(
    armed, host, outside, nginx, rsyslog
):
    socket, messages = rsyslog
    armed.configure('bans.first = "5s"', syslog=socket)
    armed.start()
    with (
        host.listen(SERVER, 22),
        connection(outside, SCANNER, patience=0.3) as kept_open,
        visiting(outside) as answers,
    ):
        assert get(kept_open, "/") == 200
        for scanner, cut_off in (SCANNER, SCANNER), (SCANNER6, SCANNER6_SIBLING):
            started = time.monotonic()
            scan(outside, scanner)
            wait_for(lambda cut_off=cut_off: not outside.reaches(cut_off, 80))
            assert time.monotonic() - started < 2
        with pytest.raises(TimeoutError):
            get(kept_open, "/")
        assert outside.reaches(SCANNER, 22)
        assert all(ban["blocked"] for ban in armed.bans().values())

        wait_for(lambda: outside.reaches(SCANNER, 80) and outside.reaches(SCANNER6, 80))
        assert time.monotonic() - started > 3
        assert not armed.bans()
    assert set(answers) == {200}
    assert f"action=ban source={SCANNER} duration=5s" in messages.read_text()
    assert "action=ban source=2001:db8:66::/64 duration=5s" in messages.read_text()


def test_a_ban_covers_ports_forwarded_to_a_container(armed, host, outside):
    with closing(Namespace(host)) as container:
        host.ip(
            f"link add dock type veth peer name dock netns {container.pid}",
            "address add 172.17.0.1/24 dev dock",
            "link set dock up",
        )
        container.ip(
            "address add 172.17.0.2/24 dev dock",
            "link set dock up",
            "route add default via 172.17.0.1",
        )
        host.run("tee", "/proc/sys/net/ipv4/ip_forward", text="1")
        host.nft(
            "table ip docker { chain publish { type nat hook prerouting priority -100; "
            "tcp dport 8080 dnat to 172.17.0.2:80; tcp dport 443 dnat to 172.17.0.2:8443; }; }"
        )
        with container.listen("172.17.0.2", 80), container.listen("172.17.0.2", 8443):
            armed.start()
            wait_for(lambda: outside.reaches(SCANNER, 8080) and outside.reaches(SCANNER, 443))
            armed.get_banned(SCANNER)
            for port in 8080, 443:
                assert not outside.reaches(SCANNER, port)
                assert outside.reaches(VISITOR, port)


def test_bans_outlive_a_stop_a_reboot_and_a_flush_until_they_are_lifted(armed, host):
    armed.start()
    armed.get_banned(SCANNER)
    armed.stop()
    assert host.banned().keys() == {SCANNER}

    host.nft("flush ruleset")
    armed.start()
    assert 500 < host.banned()[SCANNER] <= 600
    host.nft("flush ruleset")
    armed.get_banned(VISITOR)
    assert host.banned().keys() == {SCANNER, VISITOR}
    assert len(armed.syslog.having(f"action=ban source={SCANNER}")) == 1

    assert armed.run("unban", VISITOR).returncode == 0
    assert host.banned().keys() == {SCANNER}
    armed.stop()
    assert armed.run("unban", SCANNER).returncode == 0
    assert not host.banned()


def test_a_dry_runs_bans_are_listed_but_never_applied(armed, host):
    armed.start("--dry-run")
    assert "action=would-ban" in armed.get_banned(SCANNER)
    assert armed.bans()[SCANNER]["blocked"] is False
    assert not host.run(program("nft"), "list", "ruleset")
    armed.stop()
    armed.start()
    assert not host.banned()
    assert not armed.bans()
    assert f"action=ban source={SCANNER} duration=10m" in armed.get_banned(SCANNER)


def test_a_refused_ban_is_never_reported_as_made(armed, host, tmp_path):
    broken, nft = tmp_path / "broken", tmp_path / "nft"
    nft.write_text(
        f"#!/bin/sh\n[ -e {shlex.quote(str(broken))} ] && echo Error: no room >&2 && exit 1\n"
        f'exec {program("nft")} "$@"\n'
    )
    nft.chmod(0o755)
    armed.environment["PATH"] = str(tmp_path)
    armed.start()
    broken.touch()
    armed.write(attack(SCANNER))
    assert "no room" in armed.syslog.wait("Not blocked")
    assert not armed.bans()
    broken.unlink()
    assert "duration=10m" in armed.syslog.wait(f"action=ban source={SCANNER}")
    assert len(armed.syslog.having("action=ban")) == 1
    assert host.banned().keys() == {SCANNER}


def test_the_host_and_its_gateways_are_never_banned(armed, host, outside):
    host.ip(f"route add default via {VISITOR}", f"route add default via {VISITOR6}")
    armed.start()
    armed.write(b"".join(map(attack, [SERVER, SERVER6, VISITOR, VISITOR6])))
    armed.get_banned(SCANNER)
    assert len(armed.syslog.having("the address is protected")) == 4
    assert host.banned().keys() == {SCANNER}
