"""The host's clock is set, forward or back, under the daemon."""

import signal
import time

import pytest

from tests.rig.clock import StandInClock
from tests.rig.daemon import attack
from tests.rig.waiting import wait_for

ONE, TWO, THREE = "203.0.113.1", "198.51.100.2", "192.0.2.3"
DAY = 86400


@pytest.mark.parametrize("jump", [-400 * DAY, 400 * DAY])
def test_bans_keep_their_time_and_detection_goes_on(armed, host, jump):
    clock = StandInClock(armed)
    armed.configure('bans.first = "3s"')
    armed.start()
    armed.get_banned(THREE)
    armed.run("ban", ONE, "--for", "10m")
    wait_for(lambda: THREE not in armed.bans())
    clock.move(jump)
    assert ("forward by 400d" if jump > 0 else "back by 400d") in armed.syslog.wait("topic=clock")
    assert armed.bans().keys() == {ONE}, "what had ended stays ended"
    assert 550 < host.banned()[ONE] <= 600
    assert "duration=3s" in armed.get_banned(TWO, age=-jump)
    assert "duration=12s" in armed.get_banned(THREE, age=-jump), "its earlier ban is remembered"
    assert max(host.banned().values()) <= 600
    assert len(armed.syslog.having("topic=clock")) == 1


def test_an_ssh_login_still_protects(rig):
    clock, jump = StandInClock(rig), 2 * DAY
    rig.configure(logs=["access.log", "auth.log"])
    (auth := rig.log.with_name("auth.log")).touch()
    rig.start()
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S.000000+00:00", time.gmtime())
    auth.write_text(f"{stamp} host sshd[1]: Accepted publickey for me from {ONE} port 5 ssh2\n")
    wait_for(lambda: rig.query("SELECT * FROM evidence WHERE name = 'logins'"))
    clock.move(jump)
    rig.syslog.wait("topic=clock")
    rig.write(attack(ONE, age=-jump))
    assert "logged in over SSH" in rig.syslog.wait("not banned")


def test_lines_written_just_before_a_jump_still_count(rig):
    clock = StandInClock(rig)
    rig.start()
    rig.get_banned(TWO)
    rig.process.send_signal(signal.SIGSTOP)
    rig.write(attack(ONE))
    clock.move(DAY)
    rig.process.send_signal(signal.SIGCONT)
    assert "duration=10m" in rig.syslog.wait(f"action=ban source={ONE}")
    assert rig.bans().keys() == {ONE, TWO}


def test_a_clock_set_back_while_it_was_stopped_stretches_no_ban(armed, host):
    clock = StandInClock(armed)
    armed.start()
    armed.get_banned(ONE)
    armed.stop()
    clock.move(-DAY)
    armed.start()
    assert "back by" in armed.syslog.wait("topic=clock")
    assert 550 < host.banned()[ONE] <= 600
    ((until,),) = armed.query("SELECT until FROM decisions WHERE event = 'ban'")
    assert until <= time.time() - DAY + 600
    assert "duration=10m" in armed.get_banned(TWO, age=DAY)
