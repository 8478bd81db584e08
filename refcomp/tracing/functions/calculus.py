"""Derivatives and integrals of sampled functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from refcomp.ir.sizes import highest
from refcomp.ir.types import is_float
from refcomp.tracing.extents import assume
from refcomp.tracing.tracer import cast, common_dtype, emit, implements, lift


def _floating(x: Any) -> Any:
    return cast(x, np.result_type(lift(x).dtype, 1.0))


@implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = lift(a)
    axis = normalize_axis_index(axis, a.ndim)
    if n < 0:
        raise ValueError("the order of a difference cannot be negative")
    if n and (prepend is not None or append is not None):
        layer = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [lift(part) for part in (prepend, a, append) if part is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, layer) for x in parts], axis)
    before = (slice(None),) * axis
    for _ in range(n):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(-1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = _floating(f)
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    spacings = list(varargs or [1.0])
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("give one spacing for all axes, or a spacing or coordinates for each")
    if edge_order not in (1, 2) or any(highest(f.shape[along]) <= edge_order for along in axes):
        raise ValueError("edge_order must be 1 or 2, and each axis must be longer than that")
    slopes = []
    for along, spacing in zip(axes, spacings, strict=True):
        assume(f.shape[along] - edge_order - 1, "a_gradient")
        y = np.moveaxis(f, along, -1)
        parts = (_uneven if np.ndim(spacing) else _even)(y, spacing, edge_order)
        joined = np.concatenate([cast(part, f.dtype) for part in parts], -1)
        slopes.append(np.moveaxis(joined, -1, along).copy())
    return slopes[0] if len(axes) == 1 else tuple(slopes)


def _even(y: Any, h: Any, edge_order: int) -> list[Any]:
    """The slopes at the first point, the inner points and the last, `h` apart on the last axis."""
    inner = (y[..., 2:] - y[..., :-2]) / (2.0 * h)
    head, tail = _ends(y, edge_order + 1)
    if edge_order == 1:
        return [np.diff(head) / h, inner, np.diff(tail) / h]
    return [_parabola_slope(head, h, h, 0), inner, _parabola_slope(tail, h, h, 2)]


def _uneven(y: Any, coordinates: Any, edge_order: int) -> list[Any]:
    if np.shape(coordinates) != y.shape[-1:]:
        raise ValueError("coordinates need one axis, as long as the axis that they belong to")
    h = np.diff(_floating(coordinates))
    # Equal gaps give the middle point no weight, and then its NaN must not reach the result.
    central = (y[..., 2:] - y[..., :-2]) / (2.0 * h[0])
    inner = np.where((h == h[0]).all(), central, _parabola_slope(y, h[:-1], h[1:], 1))
    head, tail = _ends(y, edge_order + 1)
    if edge_order == 1:
        return [np.diff(head) / h[0], inner, np.diff(tail) / h[-1]]
    return [_parabola_slope(head, h[0], h[1], 0), inner, _parabola_slope(tail, h[-2], h[-1], 2)]


def _ends(y: Any, count: int) -> tuple[Any, Any]:
    """Unlike `y[..., :count]`, each has `count` elements even if the last axis is dynamic."""
    shape, step = (*y.shape[:-1], count), [1] * y.ndim
    starts = [[0] * (y.ndim - 1) + [first] for first in (0, y.shape[-1] - count)]
    head, tail = (emit("slice", y, start=start, step=step, shape=shape) for start in starts)
    return head, tail


def _parabola_slope(y: Any, left: Any, right: Any, point: int) -> Any:
    """Through each three neighbours, `left` and `right` apart: the slope at point 0, 1 or 2.

    It is the derivative of Lagrange's formula. Unit gaps weigh the points by -1.5, 2 and -0.5 for
    point 0, and by -0.5, 0 and 0.5 for point 1.

    >>> _parabola_slope(np.array([1.0, 4.0, 16.0]), 1.0, 2.0, 1)  # x**2 at 1, 2 and 4
    array([4.])
    """
    left, right = left * 1.0, right * 1.0
    both = left + right
    numerators = [
        (-(left + both), both, -left),
        (-right, right - left, left),
        (right, -both, right + both),
    ][point]
    return (
        numerators[0] / left / both * y[..., :-2]
        + numerators[1] / left / right * y[..., 1:-1]
        + numerators[2] / right / both * y[..., 2:]
    )


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = lift(y)
    if x is not None:
        dx = np.diff(lift(x), axis=-1 if np.ndim(x) == 1 else axis)
        if dx.ndim == 1:
            dx = np.moveaxis(dx.reshape(*[1] * (y.ndim - 1), dx.size), -1, axis)
    last = np.moveaxis(y, axis, -1)
    return (dx * np.moveaxis(last[..., 1:] + last[..., :-1], -1, axis) / 2.0).sum(axis)


@implements(np.ediff1d)
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    x = lift(ary).ravel()
    parts = [lift(part).ravel() for part in (to_begin, x[1:] - x[:-1], to_end) if part is not None]
    if not all(np.can_cast(part.dtype, x.dtype, "same_kind") for part in parts):
        raise TypeError(f"to_begin and to_end must be of the same kind as {x.dtype}")
    return np.concatenate(parts, dtype=x.dtype)


@implements(np.unwrap)
def _unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    """Replace each jump by the smallest that is the same modulo the period."""
    p = np.moveaxis(p, axis, -1)
    dtype = common_dtype(p, period)
    jumps = np.diff(p)
    half = period / 2 if is_float(dtype) else period // 2
    smallest = (jumps + half) % period - half
    is_tie = (smallest == -half) & (jumps > 0) & (half + half == period)
    corrections = np.where(is_tie, half, smallest) - jumps
    corrections = np.where(
        abs(jumps) < (period / 2 if discont is None else discont), 0, corrections
    )
    unwrapped = np.concatenate([p[..., :1], p[..., 1:] + corrections.cumsum(-1)], -1, dtype=dtype)
    return np.moveaxis(unwrapped, -1, axis)
