"""The child process that parses untrusted files, under limits that would be fatal to the daemon.

Its standard input is a socket, which brings a name and an open file. Each answer is a line of
JSON: a verdict, or a sample if it has no model, or a string that says why there is neither.
"""

import gc
import json
import os
import resource
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from beeids.daemon.examiner import MOST_MEGABYTES, MOST_SECONDS
from beeids.errors import BeeidsError
from beeids.learn.files.model import FileModel
from beeids.learn.files.samples import sample_of
from beeids.store.file_model import FILE_MODELS


def _limit_memory() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    most = psutil.Process().memory_info().vms + (MOST_MEGABYTES << 20)
    if hard == resource.RLIM_INFINITY or most < hard:
        resource.setrlimit(resource.RLIMIT_AS, (most, hard))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _answer(model: FileModel | None, name: bytes, handle: int) -> object:
    # Nothing handles this timer's signal, so it ends the process even inside a call to C.
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    try:
        with os.fdopen(handle, "rb") as file:
            sample = sample_of(name, file)
        return model.verdict(sample) if model else sample
    except BeeidsError as error:
        return str(error)
    except OSError as error:
        return f"it cannot be read: {error.strerror}"
    except MemoryError:
        return f"reading it takes more than {MOST_MEGABYTES} MiB of memory"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _serve(parent: socket.socket, model_path: str | None = None) -> None:
    def send(answer: object) -> None:
        parent.sendall(json.dumps(answer).encode() + b"\n")

    try:
        model = FILE_MODELS.load(Path(model_path)) if model_path else None
    except BeeidsError as error:
        return send(str(error))
    _limit_memory()
    gc.freeze()  # pefile collects garbage after each file that it refuses
    send(None)
    while True:
        name, handles, _, _ = socket.recv_fds(parent, 4096, 1)
        if not handles:
            return None
        send(_answer(model, name, handles[0]))


if __name__ == "__main__":
    _serve(socket.socket(fileno=0), *sys.argv[1:])
