"""Trials run in other processes, so that a crash or a hang is a finding and not the end.

A worker is a new interpreter, never a fork, and never imports the user's main script. Functions
from a notebook or a script reach it pickled by value.
"""

from __future__ import annotations

import faulthandler
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from refcomp.difftest.campaigns.trial import Subject
from refcomp.difftest.judging.verdict import failure
from refcomp.ir.errors import InputError, RefcompError

MOST_CALLS = 600  # machine code is never freed, so a worker is replaced after this many
START_SECONDS = 600
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from refcomp.difftest.campaigns.worker import serve; serve()"
)


class Lost(Exception):
    """The worker died. Its arguments are "crash" or "hang", and what is known of the place."""


@dataclass(frozen=True)
class Job:
    """What a worker is started for. `name` keeps the workers of different campaigns apart."""

    name: str
    subject: bytes
    timeout: float


def pack(thing: Any) -> bytes:
    from numba import cloudpickle

    for name, module in list(sys.modules.items()):
        if name.startswith("refcomp_script_"):  # no other process could import it by that name
            cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(thing))
    except Exception as error:
        raise InputError(f"a pass, op or target cannot be sent to a worker: {error}") from None


class _Worker:
    def __init__(self, job: Job) -> None:
        self.folder = tempfile.TemporaryDirectory(
            prefix="refcomp-fuzz-", ignore_cleanup_errors=True
        )
        self.log, self.calls = os.path.join(self.folder.name, "log"), 0
        # Kernels that will never be used again stay out of the user's cache.
        private = {"REFCOMP_CACHE_DIR": self.folder.name, "TMPDIR": self.folder.name}
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, **private}
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
            )
        try:
            self.send(job.subject)
        except Lost as lost:
            raise RefcompError(f"a worker could not start: {lost.args[1]}") from None

    def send(self, message: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        self.calls += 1
        os.truncate(self.log, 0)
        try:
            pickle.dump(message, self.process.stdin, 5)
            self.process.stdin.flush()
            result = pickle.load(self.process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise self.post_mortem() from None
        except BaseException:
            self.close()
            raise
        if isinstance(result, Lost):  # a stray write may have damaged it, so it is not used again
            self.close()
            raise result
        return result

    def post_mortem(self) -> Lost:
        status = self.process.wait()
        with open(self.log, errors="replace") as log:
            text = log.read()
        self.close()
        frames = re.findall(r'File "(?:.*[/\\])?(.*)", line (\d+),? in (.*)', text)[:3]
        places = [f"in {function}, {file}:{line}" for file, line, function in frames]
        if "Timeout (" in text:
            return Lost("hang", "\n".join(["the worker ran out of time", *places]))
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return Lost(
            "crash", "\n".join([f"the worker died: {how}", *(places or text.splitlines()[-3:])])
        )

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError, ValueError):
            self.process.communicate()
        self.folder.cleanup()


_idle: dict[str, list[_Worker]] = defaultdict(list)
_busy: dict[_Worker, str] = {}
_dismissed: set[str] = set()


def call(job: Job, function: Callable[..., Any], *args: Any) -> Any:
    """`function(subject, *args)` in a worker. Any number of threads may call it at once."""
    try:
        worker = _idle[job.name].pop()
    except IndexError:
        worker = _Worker(job)
    _busy[worker] = job.name
    try:
        result = worker.send((job.timeout, function, args))
    finally:
        del _busy[worker]
    if worker.calls < MOST_CALLS and job.name not in _dismissed:
        _idle[job.name].append(worker)
    else:
        worker.close()
    return result


def dismiss(name: str) -> None:
    """End a job's workers, and any that a late task goes on to start."""
    _dismissed.add(name)
    for worker, owner in list(_busy.items()):
        if owner == name:
            worker.process.kill()
    for worker in _idle.pop(name, []):
        worker.close()


def serve() -> None:
    """A worker's life. It ends when its parent closes the pipe."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a user's code prints must not land among the replies
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable(all_threads=False)
    subject: Subject | None = None
    while requests.peek():
        message, result = pickle.load(requests), None
        # This watchdog is a native thread, so it also ends a kernel that never returns.
        faulthandler.dump_traceback_later(message[0] if subject else START_SECONDS, exit=True)
        try:
            if subject is None:
                subject = pickle.loads(message)
                subject.prepare()
            else:
                result = message[1](subject, *message[2])
        except Exception as error:
            result = Lost("crash", failure(error).problem)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(result, replies, 5)
        replies.flush()
