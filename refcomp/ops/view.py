"""Views compute nothing: each result element *is* one element of the operand."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from refcomp.ir.graph import Node
from refcomp.ir.op import Op, lookup, no_arithmetic, register, require
from refcomp.ir.sizes import highest, lowest
from refcomp.ir.types import Array, Shape, TensorType, is_order
from refcomp.ops.rules import broadcast_shape, require_sizes


def _reshape_type(x: TensorType, *, shape: Shape) -> TensorType:
    result = TensorType(shape, x.dtype)
    new, old = math.prod(result.shape), math.prod(x.shape)
    require(new == old, f"shape {shape} holds {new} elements, not {old}")
    return result


def regrouped_axes(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The smallest groups of a reshape's axes that hold the same elements. Axes of 1 are left out.

    >>> regrouped_axes((2, 3, 1, 20), (6, 4, 5))
    [([0, 1], [0]), ([3], [1, 2])]
    """
    ends = [
        {math.prod(shape[: axis + 1]): axis for axis, n in enumerate(shape) if n != 1}
        for shape in (old, new)
    ]
    groups, before, after = [], [*ends[0].values()], [*ends[1].values()]
    for covered in (covered for covered in ends[0] if covered in ends[1]):
        merged, split = before.index(ends[0][covered]) + 1, after.index(ends[1][covered]) + 1
        groups.append((before[:merged], after[:split]))
        before, after = before[merged:], after[split:]
    return groups


def has_fixed_strides(shape: Shape, axes: list[int]) -> bool:
    """Whether these axes, taken as one, have no gaps: all but the outermost are of fixed size."""
    return all(type(shape[axis]) is int for axis in axes[1:])


def is_free(node: Node) -> bool:
    """Whether it is only index arithmetic, which every reader can do for itself.

    Merging `[batch, n]` into `[batch*n]` is not, if `n` is dynamic: it closes the gaps in memory.
    """
    if node.op == "reshape" and node.sizes:
        old, new = node.operands[0].shape, node.result.shape
        groups = regrouped_axes(old, new)
        return all(has_fixed_strides(old, a) and has_fixed_strides(new, b) for a, b in groups)
    return lookup(node.op).family in ("view", "iota")


def _transpose_type(x: TensorType, *, perm: tuple[int, ...]) -> TensorType:
    require(is_order(perm, x.ndim), f"perm {perm} must list each axis once")
    return TensorType([x.shape[axis] for axis in perm], x.dtype)


def _broadcast_type(x: TensorType, *, shape: Shape) -> TensorType:
    require(broadcast_shape(x.shape, shape) == shape, f"cannot broadcast to {shape}")
    return TensorType(shape, x.dtype)


def slice_type(x: TensorType, *, start: Shape, step: tuple[int, ...], shape: Shape) -> TensorType:
    """Along each axis, `shape` elements from `start`, `step` apart."""
    require_sizes("start", start, x.ndim)
    require_sizes("shape", shape, x.ndim)
    require(len(step) == x.ndim, f"needs {x.ndim} steps")
    for first, stride, count, extent in zip(start, step, shape, x.shape, strict=True):
        require(type(stride) is int and stride != 0, "a step must be an integer other than 0")
        last = first + (count - 1) * stride
        may_fit = min(map(highest, (extent - 1 - first, extent - 1 - last, last))) >= 0
        require(may_fit or lowest(count) <= 0, "it runs off the array")
    return TensorType(shape, x.dtype)


def sliced(x: Array, start: Shape, step: tuple[int, ...], shape: Shape) -> Any:
    onwards = x[tuple(slice(first, None, by) for first, by in zip(start, step, strict=True))]
    return onwards[tuple(slice(count) for count in shape)]


def _register(name: str, infer: Any, meaning: Any, **example: Any) -> None:
    register(Op(name, "view", infer, meaning, ("T[6,20]",), example, work=no_arithmetic))


_register("reshape", _reshape_type, lambda x, shape: x.reshape(shape), shape=(4, 3, 10))
_register("transpose", _transpose_type, lambda x, perm: x.transpose(perm), perm=(1, 0))
_register("broadcast", _broadcast_type, np.broadcast_to, shape=(2, 6, 20))
_register("slice", slice_type, sliced, start=(1, 18), step=(2, -1), shape=(3, 17))
