import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent


def run_module(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", *arguments], cwd=CHECKOUT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_bans_attackers_and_no_visitor():
    output = run_module("scripts.demo")
    assert "syslog:" in output
    assert re.search(r"Attackers banned: [1-9]", output)
    assert "Visitors banned: 0 of" in output


def test_the_benchmark_reports_the_rows_asked_for():
    output = run_module("bench.speed", "--lines=1000", "--row=new", "--row=commands")
    for name in "scan", "report", "parse", "evaluate":
        assert re.search(rf"^{name} +1,000 lines .* [1-9]\d+ MB .* per CPU second", output, re.M)
    assert "train" not in output
