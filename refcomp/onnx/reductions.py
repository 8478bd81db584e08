"""ONNX's reductions and scans. Unlike NumPy's, they keep the dtype and accept an empty axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from refcomp.ir.types import is_float
from refcomp.onnx.folding import integers
from refcomp.onnx.narrow import widened
from refcomp.onnx.registry import converts
from refcomp.ops import call
from refcomp.ops.rules import highest, lowest
from refcomp.tracing.tracer import broadcast, lift, reshape

Axes = tuple[int, ...]


def _reduced_shape(x: Any, axes: Axes, keepdims: bool) -> tuple[int, ...]:
    return tuple(1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes)


def _plain(op: str) -> Callable[[Any, Axes, bool], Any]:
    def reduced(x: Any, axes: Axes, keepdims: bool) -> Any:
        if op in ("max", "min") and 0 in x.shape:
            identity = (lowest if op == "max" else highest)(x.dtype)
            return broadcast(lift(identity), _reduced_shape(x, axes, keepdims))
        return call(op, x, axes=axes, keepdims=keepdims) if axes else x

    return reduced


_sum, _max = _plain("sum"), _plain("max")


def _float(x: Any) -> Any:
    return widened(x) if is_float(x.dtype) else x.astype(np.float64)


def _log_sum_exp(x: Any, axes: Axes, keepdims: bool) -> Any:
    """Subtract the peak so that `exp` cannot overflow, but not an infinite one: that gives NaN."""
    peak = _max(x, axes, True)
    peak = lift(np.where(np.isfinite(peak), peak, 0))
    total = _sum(np.exp(x - peak), axes, keepdims)
    return np.log(total) + reshape(peak, total.shape)


def _define_reduction(
    operator: str, formula: Callable[..., Any], prepared: Callable[[Any], Any] = lambda x: x
) -> None:
    """`prepared` gives the input in the dtype that the formula needs."""

    @converts(operator)
    def reduction(
        x: Any, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Any:
        """`axes` is an attribute in older opsets and an input in newer ones."""
        chosen = [] if axes is None or not np.size(axes) else integers(axes, "axes")
        over = chosen if chosen or noop_with_empty_axes else range(x.ndim)
        distinct = set(normalize_axis_tuple(over, x.ndim, allow_duplicate=True))
        result = formula(prepared(x), tuple(sorted(distinct)), bool(keepdims))
        return result.astype(x.dtype, copy=False)


_define_reduction("ReduceSum", _sum)
_define_reduction("ReduceProd", _plain("prod"))
_define_reduction("ReduceMax", _max)
_define_reduction("ReduceMin", _plain("min"))
_define_reduction("ReduceL1", lambda x, *how: _sum(abs(x), *how))
_define_reduction("ReduceSumSquare", lambda x, *how: _sum(x * x, *how), widened)
_define_reduction("ReduceMean", _plain("mean"), _float)
_define_reduction("ReduceL2", lambda x, *how: np.sqrt(_sum(x * x, *how)), _float)
_define_reduction("ReduceLogSum", lambda x, *how: np.log(_sum(x, *how)), _float)
_define_reduction("ReduceLogSumExp", _log_sum_exp, _float)


def _define_position(operator: str, function: Any) -> None:
    @converts(operator)
    def position(x: Any, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        if select_last_index:
            return x.shape[axis] - 1 - function(np.flip(x, axis), axis, keepdims=keepdims)
        return function(x, axis, keepdims=keepdims)


_define_position("ArgMax", np.argmax)
_define_position("ArgMin", np.argmin)


def _define_running(operator: str, op: str, identity: int, since: int) -> None:
    @converts(operator, since=since)
    def running(x: Any, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Any:
        (along,) = normalize_axis_tuple(integers(axis, "axis"), x.ndim)
        x = np.flip(x, along) if reverse else x
        if exclusive:  # shift by one, because taking each element out again would not be exact
            x = np.pad(x, [(int(a == along), 0) for a in range(x.ndim)], constant_values=identity)
            x = x[(slice(None),) * along + (slice(-1),)]
        total = call(op, x, axis=along)
        return np.flip(total, along) if reverse else total


_define_running("CumSum", "cumsum", 0, since=11)
_define_running("CumProd", "cumprod", 1, since=26)
