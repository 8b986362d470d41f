"""A stand-in for the wall clock, inside the daemon's process alone."""

import sys

_LAUNCHER = """
import os, time
real = time.time
time.time = lambda: real() + float(os.readlink({link!r}))
from beeids.cli import main
main()
"""


class StandInClock:
    def __init__(self, rig):
        self._link = rig.log.with_name("clock")
        rig.daemon = [sys.executable, "-P", "-c", _LAUNCHER.format(link=str(self._link))]
        self.ahead = 0
        self.move(0)

    def move(self, seconds):
        self.ahead += seconds
        draft = self._link.with_suffix(".new")
        draft.symlink_to(str(self.ahead))
        draft.replace(self._link)
