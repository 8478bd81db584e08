"""`np.pad`. A constant is the `pad` op. Every other mode works on one axis after another."""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp.ir.sizes import highest, holds_size
from refcomp.ir.types import is_float
from refcomp.tracing.extents import assume, count_up
from refcomp.tracing.tracer import broadcast, cast, emit, implements, lift

_COPYING = ("edge", "reflect", "symmetric", "wrap")
_STATISTICS: dict[str, Any] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    x = np.copy(lift(array))
    widths = np.broadcast_to(np.asarray(pad_width), (x.ndim, 2)).tolist()
    if any(highest(width) < 0 for pair in widths for width in pair):
        raise ValueError("a width cannot be negative")
    if not x.ndim:
        return x
    if mode in ("constant", "empty"):
        return _with_constants(x, widths, **options)
    if mode not in (*_COPYING, *_STATISTICS) or options not in ({}, {"reflect_type": "even"}):
        modes = ", ".join([*_COPYING, *_STATISTICS])
        raise ValueError(f"the modes are constant, empty and, without their options, {modes}")
    for axis, (before, after) in enumerate(widths):
        if (before, after) != (0, 0):
            x = _along(x, axis, before, after, mode)
    return x


def _along(x: Any, axis: int, before: int, after: int, mode: Any) -> Any:
    if mode in _COPYING and holds_size((x.shape[axis], before, after)):
        return np.take(x, _copied_positions(x.shape[axis], before, after, mode), axis)
    if mode in _COPYING:
        return np.take(x, np.pad(np.arange(x.shape[axis]), (before, after), mode), axis)
    fill = _STATISTICS[mode](x, axis, keepdims=True)
    fill = cast(np.rint(fill) if x.dtype.kind in "iu" and is_float(fill.dtype) else fill, x.dtype)
    return np.concatenate([fill.repeat(before, axis), x, fill.repeat(after, axis)], axis)


def _copied_positions(extent: Any, before: Any, after: Any, mode: str) -> Any:
    """What `np.pad(np.arange(extent), ...)` would give, where one of the sizes is dynamic."""
    assume(before, "padding")
    assume(after, "padding")
    positions, length = count_up(before + extent + after, -before), lift(extent)
    if mode == "edge":
        return np.clip(positions, 0, length - 1)
    if mode == "wrap":
        return positions % length
    is_edge_repeated = mode == "symmetric"
    period = 2 * length if is_edge_repeated else np.maximum(2 * length - 2, 1)
    phase = positions % period
    return np.where(phase < length, phase, period - phase - is_edge_repeated)


def _with_constants(x: Any, widths: list[list[int]], constant_values: Any = 0) -> Any:
    fills = cast(constant_values, x.dtype)
    if holds_size(widths):  # the op's widths are fixed
        for axis, pair in enumerate(widths):
            shapes = [(*x.shape[:axis], width, *x.shape[axis + 1 :]) for width in pair]
            before, after = map(broadcast, broadcast(fills, (x.ndim, 2))[axis], shapes)
            x = np.concatenate([before, x, after], axis)
        return x
    if not fills.ndim:
        return emit("pad", x, fills, padding=widths)
    for axis, side in np.ndindex(x.ndim, 2):
        one = np.zeros((x.ndim, 2), int)
        one[axis, side] = widths[axis][side]
        x = emit("pad", x, broadcast(fills, (x.ndim, 2))[axis, side], padding=one.tolist())
    return x
