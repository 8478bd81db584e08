"""Pooling slides a window over the axes after batch and channel, and reduces what it covers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from refcomp.ir.graph import Node
from refcomp.ir.op import Op, register, require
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
        require(room >= 0, f"the window is larger than the padded input along axis {axis + 2}")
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


def _max_pool(x: Array, **window: Any) -> Any:
    return np.max([seen for _, seen in taps(x, lowest(x.dtype), **window)], axis=0)


def _sum_pool(x: Array, **window: Any) -> Any:
    every = [seen for _, seen in taps(x, 0, **window)]
    return np.sum(every, axis=0, dtype=accumulator(x.dtype)).astype(x.dtype)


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
        last_start = -(-(before + extent + after - reach) // stride[axis]) * stride[axis]
        if last_start >= before + extent:
            last_start -= stride[axis]
        rounded.append((before, max(last_start + reach - before - extent, 0)))
    return tuple(rounded)


def average_pool(x: Any, ceil_mode: bool, count_padding: bool, **window: Any) -> Any:
    """A sum over each window, divided by the same sum over an image of ones."""
    padding = window["padding"]
    full = round_up_padding(x.shape, **window) if ceil_mode else padding
    total = call("sum_pool", x, **{**window, "padding": full})
    ones = np.ones((1, 1, *x.shape[2:]), x.dtype)
    if count_padding:  # but never what ceil mode added
        counted = [(b, min(a, most)) for (b, a), (_, most) in zip(padding, full, strict=True)]
        ones = np.pad(ones, ((0, 0), (0, 0), *counted), constant_values=1)
        full = tuple((0, most - a) for (_, a), (_, most) in zip(counted, full, strict=True))
    counts = call("sum_pool", ones, **{**window, "padding": full})
    return total / (counts.flat[0] if counts.min() == counts.max() else counts)
