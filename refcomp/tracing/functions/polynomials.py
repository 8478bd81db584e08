"""Polynomials, as arrays of coefficients with the highest power first."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from refcomp.tracing.tracer import HANDLERS, cast, implements, lift


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    """Horner's rule."""
    x = lift(x)
    y = np.zeros_like(x)
    for coefficient in lift(p):
        y = y * x + coefficient
    return y


@implements(np.polyder)
def _polyder(p: Any, m: int = 1) -> Any:
    if m < 0:
        raise ValueError("the order of a derivative cannot be negative")
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def _polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    if m < 0:
        raise ValueError("the order of an integral cannot be negative")
    constants = np.zeros(m) if k is None else np.broadcast_to(lift(k), m)
    for constant in constants:
        p = np.hstack([p / np.arange(len(p), 0, -1), constant])
    return p


def _aligned(a1: Any, a2: Any) -> list[Any]:
    """Both, with leading zeros to make them equally long."""
    both: list[Any] = [np.atleast_1d(lift(p)) for p in (a1, a2)]
    if any(p.ndim != 1 for p in both):
        raise ValueError("coefficients need one axis")
    return [np.pad(p, (max(map(len, both)) - len(p), 0)) for p in both]


HANDLERS[np.polyadd] = lambda a1, a2: np.add(*_aligned(a1, a2))
HANDLERS[np.polysub] = lambda a1, a2: np.subtract(*_aligned(a1, a2))


@implements(np.vander)
def _vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    count = len(x) if N is None else operator.index(N)
    if x.ndim != 1 or count < 0:
        raise ValueError("x needs one axis, and N cannot be negative")
    x = cast(x, np.promote_types(x.dtype, int))
    powers = np.where(np.arange(count) == 0, 1, x[:, None]).cumprod(1, x.dtype)
    return powers if increasing else powers[:, ::-1]
