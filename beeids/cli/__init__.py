"""The `beeids` command. Each module here that is named in COMMANDS defines `command`."""

import errno
import gc
import os
import sys
from importlib import import_module
from typing import cast

import click

from beeids.errors import BeeidsError

COMMANDS = [
    "install",
    "doctor",
    "uninstall",
    "train",
    "scan",
    "evaluate",
    "daemon",
    "status",
    "explain",
    "bans",
    "ban",
    "unban",
    "allow",
    "model",
    "files",
    "host",
    "fleet",
    "table",
    "feedback",
    "report",
    "parse",
]


class _Commands(click.Group):
    """Imports only the command that is run, which keeps the start quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return cast(click.Command, import_module(f"beeids.cli.{cmd_name}").command)

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
            print(end="", flush=True)  # a failure to write would otherwise show only at exit
        except BeeidsError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            sys.stdout = None  # or Python would try the rest again as it exits
            raise click.ClickException(
                f"Cannot write the output: {error.strerror}. Send it to a disk with room."
            ) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="beeids")
def beeids() -> None:
    """Learn what is normal on this web server, and ban the clients that attack it."""


def main() -> None:
    # numpy's BLAS would otherwise start a spinning thread per core, for arrays too small to gain.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Batches make millions of short-lived objects and no cycles, so collect less often.
    gc.set_threshold(100_000)
    beeids()
