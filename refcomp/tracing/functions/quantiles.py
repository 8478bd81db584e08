"""Medians and quantiles: sort, and read at a position that may lie between two elements.

NaN sorts last. So to ignore it is to count fewer elements, and to find it is to look at the last.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from refcomp.ir.sizes import Size
from refcomp.ir.types import is_float
from refcomp.tracing.functions.checks import checked
from refcomp.tracing.tracer import Tracer, cast, implements, lift, weak_type

_ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}
_METHODS = ("linear", "midpoint", *_ROUNDINGS)


class _SortedRows:
    """A matrix with a sorted row for each element of a reduction's result."""

    def __init__(self, a: Any, axis: Any, keepdims: bool, skips_nan: bool) -> None:
        axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
        kept = [n for n in range(a.ndim) if n not in axes]
        self.shape = [a.shape[n] for n in kept]
        if keepdims:
            self.shape = [1 if n in axes else extent for n, extent in enumerate(a.shape)]
        self.keepdims = keepdims
        self.length = math.prod(a.shape[n] for n in axes)
        self.rows = np.sort(a.transpose([*kept, *axes]).reshape(math.prod(self.shape), self.length))
        self.skips_nan = skips_nan and is_float(a.dtype)
        counts = (self.rows == self.rows).sum(1, keepdims=True) if self.skips_nan else self.length
        self.last = np.maximum((lift(counts) if isinstance(counts, Size) else counts) - 1, 0)
        """The position of each row's last element that counts."""

    def at(self, positions: Any) -> Any:
        return np.take_along_axis(self.rows, np.atleast_2d(cast(positions, np.int64)), 1)

    def finished(self, found: Any, leading: tuple[int, ...] = ()) -> Any:
        """From a column for each quantile to NumPy's shape, which has the quantiles' axes first."""
        if is_float(self.rows.dtype) and not self.skips_nan:
            found = np.where(np.isnan(self.rows[:, -1:]), np.nan, found)
        result = found.T.reshape((*leading, *self.shape)).copy()
        return result if self.keepdims else result[()]

    def all_nan(self, dtype: Any, leading: tuple[int, ...] = ()) -> Any:
        return np.full_like(self.rows, np.nan, dtype, shape=(*leading, *self.shape))[()]


def _define_median(function: Any, skips_nan: bool) -> None:
    @implements(function)
    def median(
        a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False
    ) -> Any:
        ordered = _SortedRows(a, axis, keepdims, skips_nan)
        dtype = np.result_type(a.dtype, 1.0)
        if ordered.length == 0:
            return ordered.all_nan(dtype)
        lower = cast(ordered.at(ordered.last // 2), dtype)
        upper = cast(ordered.at((ordered.last + 1) // 2), dtype)
        return ordered.finished(np.where(ordered.last % 2 == 0, lower, (lower + upper) / 2))


def _define_quantile(function: Any, whole: int, skips_nan: bool) -> None:
    @implements(function)
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        *,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        if method not in _METHODS:
            raise ValueError(f"the methods are {', '.join(_METHODS)}")
        a, python_type, q = lift(a), weak_type(q), lift(q)
        tiny_q = python_type(0) if python_type else np.zeros((1,) * q.ndim, q.dtype)
        dtype = function(np.ones((1,) * a.ndim, a.dtype), tiny_q, axis, method=method).dtype
        fractions = checked(q, (q >= 0) & (q <= whole), f"q is not from 0 to {whole}") / whole
        ordered = _SortedRows(a, axis, keepdims, skips_nan)
        if ordered.length == 0:
            if not skips_nan:
                raise IndexError("an empty array has no quantiles")
            return ordered.all_nan(np.result_type(a.dtype, 1.0))
        positions = cast(ordered.last, fractions.dtype) * fractions.reshape(1, q.size)
        return ordered.finished(_read(ordered, positions, method, dtype), q.shape)


def _read(ordered: _SortedRows, positions: Any, method: str, dtype: np.dtype[Any]) -> Any:
    """Position 1.25 of `[10, 20, 40]` is 25 if `linear`, 30 if `midpoint` and 20 if `lower`."""

    def within(whole_positions: Any) -> Tracer:
        return lift(np.minimum(cast(whole_positions, np.int64), ordered.last))

    if method in _ROUNDINGS or not is_float(dtype):
        return cast(ordered.at(within(_ROUNDINGS.get(method, np.floor)(positions))), dtype)
    before = np.floor(positions)
    lower, upper = ordered.at(within(before)), ordered.at(within(before + 1))
    fraction = positions - before if method == "linear" else np.sign(positions - before) / 2
    gap = upper - lower
    # Measuring from the nearer element gives each exactly, at its own position.
    from_lower, from_upper = gap * cast(fraction, dtype), gap * cast(1 - fraction, dtype)
    return cast(np.where(fraction < 0.5, lower + from_lower, upper - from_upper), dtype)


_define_median(np.median, skips_nan=False)
_define_median(np.nanmedian, skips_nan=True)
_define_quantile(np.quantile, 1, skips_nan=False)
_define_quantile(np.nanquantile, 1, skips_nan=True)
_define_quantile(np.percentile, 100, skips_nan=False)
_define_quantile(np.nanpercentile, 100, skips_nan=True)
