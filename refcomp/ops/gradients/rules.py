"""Attaching a rule to its op, and the pieces that several families' rules share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from refcomp.ir.op import lookup, register
from refcomp.ir.sizes import Size
from refcomp.ops.dispatch import call
from refcomp.ops.iota import IOTA
from refcomp.ops.window import Padding

F = TypeVar("F", bound=Callable[..., Any])
FIX_THE_AXIS = "Give that axis a fixed size"


def gradient_of(*names: str) -> Callable[[F], F]:
    def attach(rule: F) -> F:
        for name in names:
            register(replace(lookup(name), gradient=rule))
        return rule

    return attach


def positions(count: Any, like: Any) -> Any:
    """`np.arange(count)`, for a dynamic count too. `like` is any traced array."""
    if isinstance(count, Size):
        return like.__refcomp_op__(IOTA, (), {"shape": (count,)})
    return np.zeros_like(like, np.int64, shape=()) + np.arange(count)  # traced, if `like` is


def part(x: Any, axis: int, start: int, count: int, step: int = 1) -> Any:
    """`count` elements along one axis. Unlike with `x[a:b]`, a dynamic count stays as it is."""
    each = [(start, step, count) if n == axis else (0, 1, x.shape[n]) for n in range(x.ndim)]
    starts, steps, shape = zip(*each, strict=True)
    is_whole = shape == x.shape and step == 1
    return x if is_whole else call("slice", x, start=starts, step=steps, shape=shape)


def flipped(x: Any, axis: int) -> Any:
    length = x.shape[axis]
    return x if length == 0 else part(x, axis, length - 1, length, -1)


def padded(x: Any, padding: Padding, fill: Any = 0) -> Any:
    """With a pair of widths for each of the last axes. A negative width crops."""
    padding = ((0, 0),) * (x.ndim - len(padding)) + tuple(padding)
    widths = [(max(before, 0), max(after, 0)) for before, after in padding]
    if np.any(widths):
        x = call("pad", x, np.array(fill, x.dtype), padding=widths)
    for axis, (before, after) in enumerate(padding):
        x = part(x, axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    return x


def shifted(x: Any, axis: int, by: int, fill: Any) -> Any:
    """Element `i` moves to `i + by`, and `fill` comes in behind."""
    return padded(x, ((by, -by), *[(0, 0)] * (x.ndim - 1 - axis)), fill)


def interleaved(firsts: Sequence[Any], seconds: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(item for pair in zip(firsts, seconds, strict=True) for item in pair)
