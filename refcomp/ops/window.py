"""Pooling slides a window over the axes after batch and channel, and reduces what it covers."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from refcomp.ir.graph import Node
from refcomp.ir.integers import round_up
from refcomp.ir.op import Op, register, require
from refcomp.ir.sizes import highest, holds_size
from refcomp.ir.types import Array, Shape, TensorType
from refcomp.ops.dispatch import call
from refcomp.ops.rules import accumulator, lowest, require_ints, require_padding

Padding: TypeAlias = tuple[tuple[int, int], ...]


def window_positions(
    x: TensorType, size: Shape, stride: Shape, padding: Padding, dilation: Shape
) -> Shape:
    """How many times the window fits along each spatial axis."""
    require(x.ndim > 2, "the input needs a batch axis, a channel axis and a spatial axis")
    for name, values in (("size", size), ("stride", stride), ("dilation", dilation)):
        require_ints(name, values, x.ndim - 2, 1)
    require_padding(padding, x.ndim - 2)
    positions = []
    for axis, extent in enumerate(x.shape[2:]):
        room = extent + sum(padding[axis]) - ((size[axis] - 1) * dilation[axis] + 1)
        require(
            highest(room) >= 0, f"the window is larger than the padded input along axis {axis + 2}"
        )
        positions.append(room // stride[axis] + 1)
    return tuple(positions)


def taps(
    x: Array, fill: Any, size: Shape, stride: Shape, padding: Padding, dilation: Shape
) -> Iterator[tuple[tuple[int, ...], Array]]:
    """For each cell of the window, what that cell sees at every position of the window."""
    positions = window_positions(TensorType.of(x), size, stride, padding, dilation)
    padded: Any = np.pad(x, ((0, 0), (0, 0), *padding), constant_values=fill)
    for cell in np.ndindex(*size):
        moved = [slice(c * d, None, s) for c, d, s in zip(cell, dilation, stride, strict=True)]
        yield cell, padded[(..., *moved)][(..., *map(slice, positions))]


def _pool_type(x: TensorType, **window: Any) -> TensorType:
    return TensorType(x.shape[:2] + window_positions(x, **window), x.dtype)


def _pool(x: Array, combine: np.ufunc, identity: Any, **window: Any) -> Array:
    total = np.full(_pool_type(TensorType.of(x), **window).shape, identity, x.dtype)
    for _, seen in taps(x, identity, **window):
        combine(total, seen, out=total)
    return total


def _max_pool(x: Array, **window: Any) -> Array:
    return _pool(x, np.maximum, lowest(x.dtype), **window)


def _sum_pool(x: Array, **window: Any) -> Array:
    return _pool(x.astype(accumulator(x.dtype)), np.add, 0, **window).astype(x.dtype)


def _work(node: Node) -> int:
    return node.result.size * int(math.prod(node.attrs["size"]))


WINDOW_EXAMPLE = {"stride": (2, 1), "padding": ((1, 1), (0, 1)), "dilation": (1, 2)}
_EXAMPLE = ("T[2,9,7,6]",), {"size": (3, 2), **WINDOW_EXAMPLE}
register(Op("max_pool", "window", _pool_type, _max_pool, *_EXAMPLE, work=_work))
register(Op("sum_pool", "window", _pool_type, _sum_pool, *_EXAMPLE, "iuf", work=_work))


def round_up_padding(
    shape: Shape, size: Shape, stride: Shape, padding: Padding, dilation: Shape
) -> Padding:
    """Ceil mode: pad the end so that a last, partial window fits, if it starts inside the input."""
    require_ints("stride", stride, len(shape) - 2, 1)
    rounded = []
    for axis, (before, after) in enumerate(padding):
        extent, reach = shape[axis + 2], (size[axis] - 1) * dilation[axis] + 1
        last_start = round_up(before + extent + after - reach, stride[axis])
        if last_start >= before + extent:
            last_start -= stride[axis]
        rounded.append((before, max(last_start + reach - before - extent, 0)))
    return tuple(rounded)


def average_pool(x: Any, ceil_mode: bool, count_padding: bool, **window: Any) -> Any:
    """A sum over each window, divided by the number of its cells that count."""
    padding = window["padding"]
    full = round_up_padding(x.shape, **window) if ceil_mode else padding
    total = call("sum_pool", x, **{**window, "padding": full})
    if holds_size(x.shape[2:]):
        return total / _cells_counted(x, count_padding, full, window)
    along_axes = []  # a window is a box, so its count is a product of one count for each axis
    for axis, (before, after) in enumerate(padding):
        starts = np.arange(total.shape[axis + 2]) * window["stride"][axis] - before
        low, high = 0, x.shape[axis + 2]
        if count_padding:  # but never what ceil mode added
            low, high = -before, high + after
        cells_before = np.ceil((np.array([[low], [high]]) - starts) / window["dilation"][axis])
        first, stop = cells_before.clip(0, window["size"][axis])
        along_axes.append((stop - first).astype(x.dtype))
    if all(counts.min() == counts.max() for counts in along_axes):
        return total / math.prod(counts[0] for counts in along_axes)
    return total / functools.reduce(np.multiply.outer, along_axes)[None, None]


def _cells_counted(x: Any, count_padding: bool, full: Padding, window: dict[str, Any]) -> Any:
    """Along a dynamic axis the program must count, by the same pool over an array of ones."""
    cells = np.ones_like(x, shape=(1, 1, *x.shape[2:]))
    if count_padding:
        counted = np.minimum(window["padding"], full)
        cells = np.pad(cells, [(0, 0), (0, 0), *counted], constant_values=1)
        full = (full - counted).tolist()
    return call("sum_pool", cells, **{**window, "padding": full})
