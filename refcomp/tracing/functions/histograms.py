"""Histograms: find each value's bin, and scatter-add into the bins. Their number must be fixed."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from refcomp.ir.types import is_float
from refcomp.ops.update import SCATTER
from refcomp.tracing.functions.checks import checked
from refcomp.tracing.known import known_value
from refcomp.tracing.tracer import broadcast, cast, common_dtype, emit, implements, lift, weak_type


def _totals(bins: Any, weights: Any, count: int) -> Any:
    """The sum of the weights in each of `count` bins. With no weights, each value counts 1."""
    new = broadcast(lift(1), bins.shape) if weights is None else weights
    zeros = np.zeros_like(new, shape=count)
    if bins.size == 0:
        return zeros
    return emit(SCATTER, zeros, new, bins, along=(0,), start=(), step=(), combine="add")


@implements(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    x, count = lift(x), operator.index(minlength)
    if x.ndim != 1 or is_float(x.dtype) or count < 0:
        raise ValueError("it counts integers along one axis, and minlength cannot be negative")
    if (known := known_value(x)) is not None:
        count = max(count, int(known.max()) + 1) if x.size else count
    elif x.size != 0 and not count:
        raise ValueError(
            "its length would depend on the data. Pass minlength=, larger than every value"
        )
    if weights is not None and np.shape(weights) != x.shape:
        raise ValueError("the weights need the shape of the values")
    weights = None if weights is None or x.size == 0 else cast(weights, np.float64)
    bins = cast(x, np.int64)
    return _totals(checked(bins, bins >= 0, "a value to count is negative"), weights, count)


@implements(np.histogram_bin_edges)
def _edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    if isinstance(bins, str):
        raise ValueError(f"the number of {bins!r} bins depends on the data. Pass a count, or edges")
    if np.ndim(bins):
        edges: Any = lift(bins)
        if edges.ndim != 1 or not edges.size:
            raise ValueError("the edges need one axis, and at least one element")
        return checked(edges, edges[1:] >= edges[:-1], "the edges do not increase")
    a, count = lift(a), operator.index(bins)
    if count < 1:
        raise ValueError("there must be at least one bin")
    first, last = _limits(a, range)
    dtype = np.result_type(common_dtype(first, last, a), 1.0)
    widening = np.where(first == last, 0.5, 0.0)
    first, last = (_moved(end, by) for end, by in ((first, -widening), (last, widening)))
    edges = np.linspace(first, last, count + 1, dtype=dtype)
    return checked(edges, edges[1:] > edges[:-1], "the range is empty or too narrow or not finite")


def _limits(a: Any, given: Any) -> tuple[Any, Any]:
    if given is None:
        return (a.min(), a.max()) if a.size != 0 else (0, 1)
    first, last = (end if weak_type(end) else lift(end) for end in given)
    return first, last


def _moved(end: Any, by: Any) -> Any:
    """`end + by`, promoted as if `by` were a Python float."""
    moved = lift(end) + cast(by, np.result_type(lift(end).dtype, 1.0))
    moved.is_weak = bool(weak_type(end))
    return moved


def _bins_by_search(x: Any, edges: Any) -> Any:
    """Each bin holds its left edge, and the last holds its right edge too."""
    return np.searchsorted(edges[1:-1], x, "right")


def _bins_by_division(x: Any, edges: Any) -> Any:
    """For equal bins. Rounding can put a value one bin off, so the edges have the last word."""
    last = len(edges) - 2
    x = cast(x, edges.dtype)
    estimate = (x - edges[0]) / (edges[-1] - edges[0]) * (last + 1)
    bins = np.minimum(cast(np.where(estimate > 0, np.minimum(estimate, last), 0), np.int64), last)
    return np.clip(bins - (x < edges[bins]) + (x >= edges[bins + 1]), 0, last)


def _tally(bins: Any, inside: Any, weights: Any, count: int) -> Any:
    """What lies outside the edges, NaN included, goes to one more bin that is then dropped."""
    if weights is not None:
        weights = cast(weights, np.float64 if is_float(weights.dtype) else weights.dtype).ravel()
    return _totals(np.where(inside, bins, count).ravel(), weights, count + 1)[:count].copy()


def _as_weights(weights: Any, x: Any) -> Any:
    if weights is not None and np.shape(weights) != x.shape:
        raise ValueError("the weights need the shape of the values")
    return None if weights is None else lift(weights)


@implements(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Any]:
    a = lift(a)
    edges, weights = _edges(a, bins, range), _as_weights(weights, a)
    found = _bins_by_search(a, edges) if np.ndim(bins) else _bins_by_division(a, edges)
    counts = _tally(found, (a >= edges[0]) & (a <= edges[-1]), weights, len(edges) - 1)
    counts = counts if weights is None else cast(counts, weights.dtype)
    if density:
        counts = counts / cast(np.diff(edges), np.float64) / counts.sum()
    return counts, edges


@implements(np.histogram2d)
def _histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, ...]:
    points: Any = np.stack([lift(x), lift(y)])
    if points.ndim != 2:
        raise ValueError("x and y need one axis each")
    is_pair = (isinstance(bins, list | tuple) or np.ndim(bins)) and len(bins) == 2
    each_bins, each_range = bins if is_pair else [bins] * 2, [None] * 2 if range is None else range
    found, inside, all_edges = 0, True, []
    for values, its_bins, its_range in zip(points, each_bins, each_range, strict=True):
        # Unlike `histogram`, it gives the edges the dtype of the range alone.
        like = values if its_range is None else np.zeros(0, bool)
        edges = _edges(like, its_bins, its_range)
        found = found * (len(edges) - 1) + _bins_by_search(values, edges)
        inside = inside & (values >= edges[0]) & (values <= edges[-1])
        all_edges.append(edges)
    shape = [len(edges) - 1 for edges in all_edges]
    weights = None if weights is None else cast(_as_weights(weights, points[0]), np.float64)
    counts = cast(_tally(found, inside, weights, math.prod(shape)), np.float64).reshape(shape)
    if density:
        counts = counts / np.diff(all_edges[0])[:, None] / np.diff(all_edges[1]) / counts.sum()
    return counts, *all_edges
