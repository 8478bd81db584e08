"""How a function takes the place of one of NumPy's, during a trace and at no other time."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from refcomp.ir.types import ALL_DTYPES
from refcomp.tracing.recording import ACTIVE
from refcomp.tracing.tracer import (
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
    return np.dtype(dtype) in ALL_DTYPES.values()


def as_traced(made: Any) -> Any:
    """What NumPy has just made, with each array as a constant of the graph."""
    if type(made) in (list, tuple):
        return type(made)(map(as_traced, made))
    if type(made) is not np.ndarray or not is_supported(made.dtype):
        return made
    return lift(made).as_array()
