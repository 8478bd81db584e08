"""How a function takes the place of one of NumPy's, during a trace and at no other time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from refcomp.ir.sizes import holds_size
from refcomp.ir.types import DTYPE_NAMES
from refcomp.tracing.recording import ACTIVE
from refcomp.tracing.tracer import (
    is_traced,
    lift,
)

FUNCTIONS: dict[str, Any] = {}


def replaces(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Export NumPy's function of that name, with this one in its place during a trace."""
    plain = getattr(np, name)

    def register(traced: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(plain, updated=())
        def either(*args: Any, **kwargs: Any) -> Any:
            return (plain if ACTIVE.get() is None else traced)(*args, **kwargs)

        either.__module__, either.__qualname__ = "refcomp.numpy", name  # where pickle finds it
        FUNCTIONS[name] = either
        return traced

    return register


def is_supported(dtype: Any) -> bool:
    return np.dtype(dtype).name in DTYPE_NAMES and np.dtype(dtype).isnative


def is_symbolic(x: Any) -> bool:
    """Whether it is or holds a traced value, or a dynamic size."""
    return is_traced(x) or holds_size(x)


def with_arrays_traced(args: Sequence[Any]) -> list[Any]:
    """Arguments that make NumPy hand a call over. A size after the first may be part of a shape."""
    lifted = [lift(x) if is_traced(x) else x for x in args]
    if holds_size(args):
        lifted[0] = lift(lifted[0])
    return lifted


def as_traced(made: Any) -> Any:
    """What NumPy has just made, with each array as a constant of the graph."""
    if type(made) in (list, tuple):
        return type(made)(map(as_traced, made))
    if type(made) is not np.ndarray or not is_supported(made.dtype):
        return made
    return lift(made).as_array()
