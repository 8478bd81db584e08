"""Binary search, and the functions that rest on it.

The sorted array's length is known, so a search always takes the same number of halvings. They are
unrolled, and each is one gather that serves all the values at once.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from refcomp.ir.types import is_float
from refcomp.tracing.functions.checks import checked
from refcomp.tracing.tracer import cast, implements, lift, promote

MOST_SCANNED = 16  # elements; comparing with each of so few costs less than the gathers


def _count_leading(a: Any, v: Any, precedes: Callable[[Any, Any], Any]) -> Any:
    """For each of `v`, how many elements precede it. They must be the first ones of `a`.

    The answer stays from `start` to `start + length`. With 5 elements, of which 3 precede:

        start  length  probe  precedes
          0      5       2      yes
          2      3       3      no
          2      2       3      no
          2      1       2      yes, so 2 + 1
    """
    if len(a) <= MOST_SCANNED:
        return precedes(a.reshape(len(a), *[1] * v.ndim), v).sum(0)
    start: Any = lift(0)
    length = len(a)
    while length > 1:
        probe = start + length // 2
        start = np.where(precedes(a[probe], v), probe, start)
        length -= length // 2
    return start + precedes(a[start], v)


@implements(np.searchsorted, "searchsorted")
def _searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    np.empty(0).searchsorted(0, side)  # NumPy checks the side
    a, v = promote(lift(a), lift(v))
    if a.ndim != 1 or (sorter is not None and np.shape(sorter) != a.shape):
        raise ValueError("the sorted array needs one axis, and a sorter needs its shape")
    a = a if sorter is None else a[sorter]
    if not is_float(a.dtype):
        return _count_leading(a, v, np.less if side == "left" else np.less_equal)[()]
    if side == "left":  # NaN sorts last, so every number precedes it
        return _count_leading(a, v, lambda element, v: ~(element >= v) & (element == element))[()]
    return np.where(v != v, len(a), _count_leading(a, v, np.less_equal))[()]


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = lift(bins), "left" if right else "right"
    if bins.ndim != 1 or len(bins) < 2:
        return _searchsorted(bins, x, side)
    falls = bins[0] > bins[-1]
    rising = np.where(falls, bins[::-1], bins)
    rising = checked(rising, ~(rising[1:] < rising[:-1]), "the bins are not monotonic")
    found = _searchsorted(rising, x, side)
    return np.where(falls, len(bins) - found, found)[()]


@implements(np.isin)
def _isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Any:
    x, members = lift(element), lift(test_elements).ravel()
    if len(members) <= MOST_SCANNED:
        found = (x[..., None] == members).any(-1)
    else:
        # Integers are searched as uint64, because int64 and uint64 have no exact common dtype.
        both_whole = x.dtype.kind in "iu" and members.dtype.kind in "iu"
        wanted, keys = (cast(y, np.uint64) if both_whole else y for y in (x, members))
        order = np.argsort(keys)
        nearest = np.minimum(_searchsorted(keys[order], wanted), len(members) - 1)
        found = members[order][nearest] == x
    return (~found if invert else found).as_array()


@implements(np.interp)
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    x, xp, fp = (cast(array, np.float64) for array in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError("xp and fp need one axis, of the same length, and at least one point")
    if period is not None:
        period = checked(abs(cast(period, np.float64)), period != 0, "the period is zero")
        return _interp(x % period, *_one_period(xp % period, fp, period))
    last = len(xp) - 1
    before = np.maximum(_count_leading(xp, x, np.less_equal) - 1, 0)
    after = np.minimum(before + 1, last)
    y = _on_line(x, xp[before], fp[before], xp[after], fp[after]) if last else fp[0]
    y = np.where(x < xp[0], fp[0] if left is None else cast(left, np.float64), y)
    return np.where(x > xp[-1], fp[-1] if right is None else cast(right, np.float64), y)[()]


def _on_line(x: Any, x0: Any, y0: Any, x1: Any, y1: Any) -> Any:
    """An infinite end makes NaN of the usual formula. NumPy then starts from the other end."""
    slope = (y1 - y0) / np.where(x1 == x0, 1, x1 - x0)  # 0 / 0 would spoil the gradient
    y = slope * (x - x0) + y0
    y = np.where(np.isnan(y), slope * (x - x1) + y1, y)
    return np.where((x == x0) | (np.isnan(y) & (y0 == y1) & (x == x)), y0, y)


def _one_period(xp: Any, fp: Any, period: Any) -> tuple[Any, Any]:
    """The points in order, with one more from the period before and from the period after."""
    order = np.argsort(xp)
    xp, fp = xp[order], fp[order]
    return np.hstack([xp[-1] - period, xp, xp[0] + period]), np.hstack([fp[-1], fp, fp[0]])
