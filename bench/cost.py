"""What a whole process costs, start-up included.

A child's peak memory starts from its parent's, so this file is run as a small parent for it.
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import NamedTuple


class Cost(NamedTuple):
    cpu: float  # seconds of user and system time, in all threads and children
    wall: float
    megabytes: float  # resident, at the peak


def cost_of(command: Sequence[str | Path], output: Path, rounds: int = 1) -> Cost:
    """Return the least of some runs. A run that fails raises CalledProcessError."""
    launch = [sys.executable, "-I", "-S", __file__, output, *command]
    runs = [
        subprocess.run(launch, capture_output=True, errors="replace", check=True)
        for _ in range(rounds)
    ]
    return min(Cost(*json.loads(run.stdout)) for run in runs)


def _launch(output: Path, command: Sequence[str]) -> int:
    # Either would make Python slower than it is once installed.
    for name in "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED":
        os.environ.pop(name, None)
    start = perf_counter()
    with output.open("wb") as sink, subprocess.Popen(command, stdout=sink) as child:
        _, status, used = os.wait4(child.pid, 0)
    cost = Cost(used.ru_utime + used.ru_stime, perf_counter() - start, used.ru_maxrss * 1024 / 1e6)
    print(json.dumps(cost))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_launch(Path(sys.argv[1]), sys.argv[2:]))
