"""NumPy functions that are traced as several ops, which would disagree with PyTorch at a kink.

While a function is differentiated, these are traced a little differently. No value changes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from refcomp.ir.types import is_float
from refcomp.tracing.recording import current
from refcomp.tracing.tracer import HANDLERS, Tracer, cast, emit

_DIFFERENTIATING = ContextVar("differentiating", default=False)


@contextmanager
def pytorchs_kinks() -> Iterator[None]:
    token = _DIFFERENTIATING.set(True)
    try:
        yield
    finally:
        _DIFFERENTIATING.reset(token)


def _passing_at_bounds(y: Tracer, x: Any) -> Tracer:
    """On a bound, all of the gradient goes to `x`. `maximum` alone would share it."""
    return emit("where", y == x, cast(x, y.dtype), y)


def _flat_at_zero(y: Tracer, x: Any) -> Tracer:
    """A length has the gradient 0 at the origin. `sqrt` alone would give 0 times infinity."""
    node = current().builder.producer(y.value)
    if node is None or node.op != "sqrt":
        return y
    squared, zero = Tracer(current(), node.operands[0]), np.zeros((), y.dtype)
    return emit("where", squared == 0, zero, np.sqrt(np.where(squared == 0, 1, squared)))


def _adjust(adjusted: Callable[[Tracer, Any], Tracer], *functions: Any) -> None:
    def around(handler: Callable[..., Any]) -> Callable[..., Any]:
        def traced(*args: Any, **options: Any) -> Any:
            y = handler(*args, **options)
            if not _DIFFERENTIATING.get() or not is_float(y.dtype):
                return y
            return adjusted(y, args[0] if args else options.get("a"))

        return traced

    HANDLERS.update({function: around(HANDLERS[function]) for function in functions})


_adjust(_passing_at_bounds, np.clip, "clip")
_adjust(_flat_at_zero, np.linalg.norm, np.linalg.vector_norm, np.linalg.matrix_norm, np.std, "std")
