"""Intervals through updates and sorts. Neither may add an error of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.difftest.judging.bounds import Bounds, rank, same
from refcomp.interpreter import evaluate
from refcomp.ir import Node
from refcomp.ir.types import Array, finfo, is_float


def update_bounds(node: Node, xs: Sequence[Bounds], value: Array, any_order: bool) -> Bounds:
    """A scatter combines its elements in order, unless `any_order` allows another."""
    data, indices, combine = xs[:2], xs[2:], node.attrs.get("combine")
    if not data[1].value.size:
        return data[0]
    if any(index.inexact.any() for index in indices):
        return Bounds.around(value, [], True)

    def update(arrays: Sequence[Array], by: str | None = combine) -> Array:
        changed = replace(node, attrs={**node.attrs, "combine": by}) if combine else node
        return evaluate(changed, [*arrays, *(index.value for index in indices)])

    def reach(marked: Sequence[Array]) -> Array:
        return update(marked, "bitwise_or")

    unsure, free = reach([x.inexact for x in data]), reach([x.free for x in data])
    ends = [update([x.low for x in data]), update([x.high for x in data])]
    if combine is None:
        return Bounds.around(value, ends, free)
    if not is_float(value.dtype):  # integers wrap, so an interval says nothing
        return Bounds.around(value, [], unsure)
    if combine in ("maximum", "minimum"):  # which zero wins a tie is unspecified
        for zero in np.array([-0.0, 0.0], value.dtype):
            offered = reach([same(x.nearest(zero), zero) for x in data])
            ends.append(np.where((ends[0] <= 0) & (ends[1] >= 0) & offered, zero, value))
        return Bounds.around(value, ends, free)
    least = [np.minimum(abs(x.low), abs(x.high)) for x in data]
    most = [np.maximum(abs(x.low), abs(x.high)) for x in data]
    if combine == "multiply":  # a product's size rises with the size of each factor
        ends = [np.copysign(update(sizes), value) for sizes in (least, most)]
        free = free | reach([x.inexact & ((rank(x.low) < 0) != (rank(x.high) < 0)) for x in data])
    free = free | (unsure & ~(np.isfinite(ends[0]) & np.isfinite(ends[1])))
    if any_order:
        info = finfo(value.dtype)
        terms = update([np.ones(x.value.shape) for x in data], "add")
        size = update(most)
        error = np.where(np.isfinite(size), (terms - 1) * float(info.eps) * size, 0)
        ends += [end + by for end in ends for by in (-error, error)]
        floor = float(combine == "multiply")
        largest = update([np.where(np.isfinite(x), np.maximum(x, floor), floor) for x in most])
        smallest = update([np.where(x > 0, np.minimum(x, 1), 1) for x in least], "multiply")
        free = free | np.isinf(largest) | ((smallest < info.tiny) & (combine == "multiply"))
    return Bounds.around(value, ends, free)


def sort_bounds(node: Node, x: Bounds, order: Array) -> Bounds:
    """An element keeps its place unless its interval meets another's. Exact ties stay stable.

    >>> import refcomp as rc
    >>> b, keys = rc.Builder(), np.array([3.0, 1.0, 1.0, 3.1])
    >>> node = b.producer(b.op("array.argsort", keys, axis=0))
    >>> rounded = Bounds.around(keys, [keys + [0.2, 0, 0, 0]])
    >>> sort_bounds(node, rounded, np.array([1, 2, 0, 3])).inexact.tolist()
    [False, False, True, True]
    """
    axis, last = node.attrs["axis"], np.iinfo(np.int64).max

    def keys(end: Array) -> Array:
        """Integers that compare as the sort does: zeros tie, and NaN is last."""
        if end.dtype == np.uint64:
            return (end ^ np.uint64(2**63)).astype(np.int64)
        if not is_float(end.dtype):
            return end.astype(np.int64)
        return np.where(np.isnan(end), last, rank(end + 0).astype(np.int64))

    def in_order(array: Array) -> Array:
        return np.moveaxis(np.take_along_axis(array, order, axis), axis, 0)

    low, high = in_order(keys(x.low)), in_order(np.where(x.free, last, keys(x.high)))
    # `~` reverses the order of integers, so the same test serves for the elements that follow.
    unsure = _meets_earlier(low, high) | _meets_earlier(~high[::-1], ~low[::-1])[::-1]
    unsure = np.moveaxis(unsure, 0, axis)
    return Bounds.around(order, [np.where(unsure, end, order) for end in (0, len(low) - 1)])


def _meets_earlier(low: Array, high: Array) -> Any:
    """Along the first axis: whether an earlier interval reaches this one, and either is wide."""
    wide, met = low != high, np.zeros(low.shape, bool)
    any_high = np.maximum.accumulate(high)
    wide_high = np.maximum.accumulate(np.where(wide, high, np.iinfo(np.int64).min))
    met[1:] = np.where(wide[1:], any_high[:-1], wide_high[:-1]) >= low[1:]
    met[1:] &= wide[1:] | np.logical_or.accumulate(wide)[:-1]
    return met
