"""Gathers read at positions that are themselves data. A negative index counts from the end."""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp.ir.errors import OutOfRange
from refcomp.ir.op import Op, no_arithmetic, register, require
from refcomp.ir.types import Array, TensorType
from refcomp.ops.rules import broadcast_shape, require_axis


def _require_indices(x: TensorType, indices: TensorType, axis: int) -> None:
    require_axis(axis, x)
    require(indices.dtype.kind in "iu", "indices must be integers")


def _take_type(x: TensorType, indices: TensorType, *, axis: int) -> TensorType:
    _require_indices(x, indices, axis)
    return TensorType(x.shape[:axis] + indices.shape + x.shape[axis + 1 :], x.dtype)


def _along_type(x: TensorType, indices: TensorType, *, axis: int) -> TensorType:
    _require_indices(x, indices, axis)
    require(x.ndim == indices.ndim, "the array and the indices need the same number of axes")
    others = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return TensorType(broadcast_shape(others, indices.shape), x.dtype)


def require_in_range(indices: Array, extent: int) -> None:
    if (bad := indices[(indices < -extent) | (indices >= extent)]).size:
        raise OutOfRange(f"index {bad[0]} is out of range for an axis of size {extent}")


def _register(name: str, infer: Any, function: Any, indices: str) -> None:
    def meaning(x: Array, indices: Array, axis: int) -> Any:
        result = infer(TensorType.of(x), TensorType.of(indices), axis=axis)
        if result.size == 0:
            return np.empty(result.shape, x.dtype)
        require_in_range(indices, x.shape[axis])
        return function(x, indices.astype(np.intp), axis)

    example = ("T[5,19]", indices), {"axis": 0}
    register(Op(name, "gather", infer, meaning, *example, work=no_arithmetic))


_register("take", _take_type, np.take, "int64[2,3]")
_register("take_along_axis", _along_type, np.take_along_axis, "int32[3,19]")
