"""Grading one lab: start a worker, collect its reports, and start another if it hangs or dies.

The clock only decides when to give up on a part. No score depends on how fast the code is.
"""

from __future__ import annotations

import json
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue

from refcomp.course.labs import Lab
from refcomp.course.results import Mark
from refcomp.course.worker import Job
from refcomp.ir.errors import InputError, RefcompError

PATIENCE = 30.0  # seconds for one part; a solution needs a few at most
_START = "from refcomp.course.worker import main; main()"


class _Lost(Exception):
    """The worker will report no more."""


def grade_lab(
    lab: Lab,
    work: Path | bytes,
    seed: int = 0,
    timeout: float = PATIENCE,
    parts: Sequence[int] | None = None,
) -> list[Mark]:
    if type(seed) is not int or seed < 0:
        raise InputError(f"the seed must be a whole number from 0 up, not {seed!r}")
    if not 0 < timeout < 1e6:
        raise InputError(f"the timeout must be a positive number of seconds, not {timeout!r}")
    wanted = list(parts or lab.parts)
    problems: dict[int, str | None] = {}
    while left := tuple(number for number in wanted if number not in problems):
        with _worker(Job(lab.folder, work, left, seed)) as receive:
            try:
                unloaded = receive(timeout)
            except _Lost as lost:
                unloaded = str(lost)
            if unloaded:
                problems |= dict.fromkeys(left, f"your code does not load: {unloaded}")
                break
            for number in left:
                try:
                    problems[number] = receive(timeout)
                except _Lost as lost:
                    problems[number] = str(lost)
                    break
    return [mark(lab, number, problems[number]) for number in wanted]


def mark(lab: Lab, number: int, problem: str | None) -> Mark:
    part = lab.parts[number]
    score = part.points if problem is None else 0
    return Mark(lab.number, number, part.title, score, part.points, problem or "")


@contextmanager
def _worker(job: Job) -> Iterator[Callable[[float], str | None]]:
    """A fresh interpreter, in an empty folder. It never imports the caller's `__main__`."""
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    if Path(paths[0]).name in ("site-packages", "dist-packages"):
        del paths[0]  # it is found anyway, and must not come before the standard library
    env = {**os.environ, "PYTHONHASHSEED": "0", "PYTHONPATH": os.pathsep.join(paths)}
    with tempfile.TemporaryDirectory(prefix="refcomp-", ignore_cleanup_errors=True) as scratch:
        Path(scratch, "job").write_bytes(pickle.dumps(job))
        with open(Path(scratch, "log"), "wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-c", _START, "job"],
                cwd=scratch,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        lines: SimpleQueue[bytes] = SimpleQueue()

        def listen() -> None:
            assert process.stdout is not None
            with process.stdout:
                for line in process.stdout:
                    lines.put(line)
            lines.put(b"")

        def receive(timeout: float) -> str | None:
            try:
                line = lines.get(timeout=timeout)
            except Empty:
                raise _Lost(f"no answer after {timeout:g} s. Does a loop never end?") from None
            if not line:
                raise _Lost(f"Python itself stopped, with status {process.wait()}")
            problem: str | None = json.loads(line)
            return problem

        threading.Thread(target=listen, daemon=True).start()
        try:
            try:
                receive(10 * PATIENCE)  # no student's code has run yet
            except _Lost as lost:
                said = Path(scratch, "log").read_text("utf-8", "replace").strip().splitlines()
                cause = said[-1] if said else lost
                raise RefcompError(f"the grader of {job.lab.name} cannot start: {cause}") from None
            yield receive
        finally:
            process.kill()
            process.wait()
