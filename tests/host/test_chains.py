"""The chain's logic on spelled-out lines. tests/daemon/test_host.py stages it for real."""

import pytest

from beeids.alarm.policy import Policy
from beeids.collect.parser import Parser
from beeids.features.host.chains import Chains
from beeids.features.host.files import NewScript
from beeids.features.host.traffic import Traffic
from beeids.pipeline import Pipeline
from tests.rig.replay import CHROME, NOW, bans_in, line, trained

SOURCE, OTHER = "203.0.113.9", "198.51.100.4"
UPLOADED = NewScript("/var/www/html/uploads/x.php", NOW + 10, True, 33)
AT_THE_TOP = NewScript("/var/www/html/x.php", NOW + 10, False, 33)


def post(source=SOURCE, at=10, status=200):
    return line(source, "POST /upload?token=secret", status, at)


def call(source=SOURCE, path="/uploads/x.php?c=1", status=200, at=20, **headers):
    return line(source, path, status, at, **headers)


def visit():
    site, _ = trained("blog")
    return b"".join(line(SOURCE, url, 200, 0, CHROME, site.url("/")) for url in site.asset_urls)


def chain_decisions(*steps):
    pipeline, traffic = Pipeline(trained("blog")[1], Policy()), Traffic()
    chains, found = Chains(traffic), []
    for step in steps:
        if isinstance(step, NewScript):
            found += chains.open(step)
        else:
            batch = Parser().parse(step)
            pipeline.feed(batch)
            traffic.add(batch)
            found += chains.read(batch)
    return [decision for chain in found for decision in pipeline.judge_chain(chain)]


@pytest.mark.parametrize("place", range(3))
def test_the_chain_bans_whenever_the_file_is_noticed(place):
    steps = [post(), call()]
    (ban,) = bans_in(chain_decisions(*steps[:place], UPLOADED, *steps[place:]))
    assert str(ban.source) == f"{SOURCE}/32"
    assert ban.requests == (
        "POST /upload -> 200",
        "new script /var/www/html/uploads/x.php",
        "GET /uploads/x.php -> 200",
    )


@pytest.mark.parametrize("path", ["/x.php", "/%78.php", "/x.php/more?a=b"])
def test_a_script_at_the_top_is_found_however_its_path_is_spelled(path):
    assert bans_in(chain_decisions(post(), AT_THE_TOP, call(path=path)))


@pytest.mark.parametrize(
    "lines",
    [
        post(),
        call(),
        post(OTHER) + call(),
        post() + call(OTHER, at=15) + call(),
        post(at=-60) + call(),
        post(status=403) + call(),
        post() + call(status=404),
        post() + call(path="/other/x.php"),
        post() + call(path="/x.php"),
    ],
    ids=[
        "only posted",
        "only asked",
        "another posted",
        "another asked first",
        "posted long before",
        "post refused",
        "not on this site",
        "another folder",
        "the top and not the upload folder",
    ],
)
def test_nearness_in_time_is_no_chain(lines):
    assert chain_decisions(UPLOADED, lines) == []


def test_the_empty_index_of_a_new_folder_is_not_the_front_page():
    index = NewScript("/var/www/html/forms/7/index.php", NOW + 10, False, 33)
    assert chain_decisions(post(), index, call(path="/index.php")) == []


def test_an_administrator_who_installs_a_script_in_a_browser_is_only_alerted_on():
    (alarm,) = chain_decisions(visit() + post(), AT_THE_TOP, call(path="/x.php", agent=CHROME))
    assert "not banned: it uses the site in a browser" in alarm.reason


@pytest.mark.parametrize("referrer", [trained("blog")[0].url("/"), "https://elsewhere.example/"])
def test_a_browser_that_a_link_led_to_the_script_is_only_alerted_on(referrer):
    decisions = chain_decisions(visit() + post(), UPLOADED, call(agent=CHROME, referrer=referrer))
    assert [decision.event for decision in decisions] == ["alarm"]


def test_an_app_that_always_posts_is_not_banned_for_a_new_endpoint():
    habit = b"".join(post(at=at) for at in range(-60, 12, 3))
    (alarm,) = chain_decisions(habit, AT_THE_TOP, call(path="/x.php"))
    assert "not banned: it sends data all the time" in alarm.reason


def test_a_protected_address_is_only_alerted_on():
    (alarm,) = chain_decisions(post("10.0.0.5"), UPLOADED, call("10.0.0.5"))
    assert "not banned: the address is protected" in alarm.reason
