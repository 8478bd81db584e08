"""Where NumPy would raise an error because of an array's values, a program must raise one too."""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp.tracing.known import known_value
from refcomp.tracing.recording import current
from refcomp.tracing.tracer import Tracer, lift


def checked(result: Any, holds: Any, problem: str) -> Any:
    """`result`, provided that every element of `holds` is true.

    If that depends on an input, it is checked when the program runs. An index out of range is the
    error that a graph can raise, so the check is a gather, whose name in the message is `problem`.
    """
    result, holds = lift(result), lift(holds).all()
    if (known := known_value(holds)) is not None:
        if not known:
            raise ValueError(problem)
        return result
    index = lift(np.where(holds, 0, 1)).value
    recording = current()
    passed = recording.emit("take", [lift(np.ones(1, bool)).value, index], {"axis": 0})
    recording.labels[passed] = problem.replace(" ", "_")
    guarded: Any = np.where(Tracer(recording, passed), result, result.dtype.type(0))
    return guarded[()] if result.is_scalar else guarded
