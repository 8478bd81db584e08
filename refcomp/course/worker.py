"""The process in which a student's code runs. It may hang or die, so it reports after every part.

It writes one line of JSON when it is ready, one when the student's code has loaded, and one for
each part. Each line is what went wrong, or null.
"""

from __future__ import annotations

import io
import json
import os
import pickle
import random
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from refcomp.course.checks import Wrong
from refcomp.course.guard import STUDENT_MODULE, Work, forbid
from refcomp.course.labs import Lab
from refcomp.disk import read_text
from refcomp.ir import OPS
from refcomp.ir.errors import RefcompError

MOST_PRINTED, MOST_REPORTED = 1000, 6000  # characters
NOT_STARTED = "not written yet"


@dataclass(frozen=True)
class Job:
    lab: Path
    work: Path | bytes  # a file, or a notebook's names and ops, pickled
    parts: tuple[int, ...]
    seed: int


def main() -> None:
    job: Job = pickle.loads(Path(sys.argv[1]).read_bytes())
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # so that nothing the student writes can be taken for a report
    lab, names = Lab(job.lab), dict[str, Any]()
    forbid(getattr(lab.grader, "FORBIDDEN", ()))
    print("null", file=channel)
    print(json.dumps(_attempt(lambda: names.update(_load(job.work)))), file=channel)
    for number in job.parts:
        work, rng = Work(names), np.random.default_rng([job.seed, lab.number, number])
        print(json.dumps(_attempt(partial(lab.parts[number].check, work, rng), work)), file=channel)
    os._exit(0)  # without waiting for threads that the student left running


def _load(work: Path | bytes) -> dict[str, Any]:
    if isinstance(work, bytes):
        names, ops = pickle.loads(work)
        OPS.update(ops)
        return dict(names)
    module = sys.modules[STUDENT_MODULE] = ModuleType(STUDENT_MODULE)
    module.__file__ = str(work)
    sys.path.append(str(work.parent))
    exec(compile(read_text(work), work, "exec", dont_inherit=True), vars(module))
    return vars(module)


class _Tail(io.StringIO):
    """Keeps only the end of what is printed, so that an endless loop cannot fill the memory."""

    text = ""

    def write(self, text: str) -> int:
        self.text = (self.text + text)[-MOST_PRINTED:]
        return len(text)


def _attempt(action: Callable[[], object], work: Work | None = None) -> str | None:
    random.seed(0)  # a student's own random choices are the same on every run, too
    np.random.seed(0)
    printed = _Tail()
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            action()
    except BaseException as error:  # even SystemExit
        tail = ["your code printed", *printed.text.splitlines()[-10:]] if printed.text else []
        return "\n".join([_describe(error, work)[:MOST_REPORTED], "\n  ".join(tail)]).strip()
    return None


def _describe(error: BaseException, work: Work | None) -> str:
    """The problem, the student's own lines that led to it, and the case."""
    own = [
        (frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") in (STUDENT_MODULE, "__main__")
    ]
    if isinstance(error, NotImplementedError) and own:
        return f"{NOT_STARTED}: {own[-1][0].co_qualname}"
    lines = [
        str(error)
        if isinstance(error, Wrong | RefcompError)
        else f"{type(error).__name__}: {error}"
    ]
    for code, line in dict.fromkeys(own[-3:]):
        text = traceback.FrameSummary(code.co_filename, line, "").line or ""
        lines.append(f"  {Path(code.co_filename).name}:{line}, in {code.co_name}  {text}".rstrip())
    if work and str(work) and not own and not isinstance(error, Wrong | RefcompError):
        lines.append(f"Your {work}. Is that the form that the handout asks for?")
    return "\n".join([*lines, *reversed(getattr(error, "__notes__", []))])
