"""Views compute nothing: each result element *is* one element of the operand."""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp.ir.op import Op, no_arithmetic, register, require
from refcomp.ir.types import Array, Shape, TensorType, is_order
from refcomp.ops.rules import broadcast_shape, require_ints


def _reshape_type(x: TensorType, *, shape: Shape) -> TensorType:
    result = TensorType(shape, x.dtype)
    require(result.size == x.size, f"shape {shape} holds {result.size} elements, not {x.size}")
    return result


def _transpose_type(x: TensorType, *, perm: tuple[int, ...]) -> TensorType:
    require(is_order(perm, x.ndim), f"perm {perm} must list each axis once")
    return TensorType([x.shape[axis] for axis in perm], x.dtype)


def _broadcast_type(x: TensorType, *, shape: Shape) -> TensorType:
    require(broadcast_shape(x.shape, shape) == shape, f"cannot broadcast to {shape}")
    return TensorType(shape, x.dtype)


def slice_type(x: TensorType, *, start: Shape, step: tuple[int, ...], shape: Shape) -> TensorType:
    """Along each axis, `shape` elements from `start`, `step` apart."""
    require_ints("start", start, x.ndim, 0)
    require_ints("shape", shape, x.ndim, 0)
    require(len(step) == x.ndim, f"needs {x.ndim} steps")
    for first, stride, count, extent in zip(start, step, shape, x.shape, strict=True):
        require(type(stride) is int and stride != 0, "a step must be an integer other than 0")
        last = first + (count - 1) * stride
        require(count == 0 or (first < extent and 0 <= last < extent), "it runs off the array")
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
