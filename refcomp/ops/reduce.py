"""Reductions fold some axes away. Scans fold one axis and keep every partial result."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from refcomp.ir.graph import Node
from refcomp.ir.op import Op, register, require
from refcomp.ir.types import Array, TensorType
from refcomp.ops.rules import accumulator, require_axis


def reduced_type(x: TensorType, *, axes: tuple[int, ...], keepdims: bool) -> TensorType:
    for axis in axes:
        require_axis(axis, x)
    require(list(axes) == sorted(set(axes)), f"axes {axes} must be distinct and in order")
    kept = [axis for axis in range(x.ndim) if keepdims or axis not in axes]
    return TensorType([1 if axis in axes else x.shape[axis] for axis in kept], x.dtype)


def _extreme_type(x: TensorType, *, axes: tuple[int, ...], keepdims: bool) -> TensorType:
    result = reduced_type(x, axes=axes, keepdims=keepdims)
    require(0 not in [x.shape[n] for n in axes], "an empty axis has no largest or smallest element")
    return result


def _position_type(x: TensorType, *, axes: tuple[int, ...], keepdims: bool) -> TensorType:
    require(len(axes) == 1, "takes exactly one axis")
    return TensorType(_extreme_type(x, axes=axes, keepdims=keepdims).shape, np.int64)


def _sum(x: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
    return np.sum(x, axes, accumulator(x.dtype), keepdims=keepdims).astype(x.dtype)


def _prod(x: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
    # Overflow makes the order matter, so fix it: row-major, whatever the strides are.
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [x.shape[axis] for axis in kept]
    rows = x.transpose(*kept, *axes).reshape(*shape, math.prod(x.shape[axis] for axis in axes))
    product = np.prod(rows, -1, x.dtype)
    return np.expand_dims(product, axes) if keepdims else product


def _reads_every_element(node: Node) -> int:
    return node.operands[0].size


def _register(name: str, infer: Callable[..., TensorType], meaning: Any, kinds: str) -> None:
    example = ("T[3,37]",), {"axes": (1,)}
    defaults = {"axes": None, "keepdims": False}
    register(Op(name, "reduce", infer, meaning, *example, kinds, defaults, _reads_every_element))


def _over_axes(function: Any) -> Callable[..., Any]:
    return lambda x, axes, keepdims: function(x, axes, keepdims=keepdims)


def _over_one_axis(function: Any) -> Callable[..., Any]:
    return lambda x, axes, keepdims: function(x, axes[0], keepdims=keepdims).astype(np.int64)


_register("sum", reduced_type, _sum, "iuf")
_register("prod", reduced_type, _prod, "iuf")
_register("max", _extreme_type, _over_axes(np.max), "biuf")
_register("min", _extreme_type, _over_axes(np.min), "biuf")
_register("argmax", _position_type, _over_one_axis(np.argmax), "biuf")
_register("argmin", _position_type, _over_one_axis(np.argmin), "biuf")


def along_axis_type(x: TensorType, *, axis: int) -> TensorType:
    require_axis(axis, x)
    return x


def _cumsum(x: Array, axis: int) -> Array:
    return np.cumsum(x, axis, accumulator(x.dtype)).astype(x.dtype)


def _cumprod(x: Array, axis: int) -> Array:
    return np.cumprod(x, axis, x.dtype)


register(Op("cumsum", "scan", along_axis_type, _cumsum, ("T[3,37]",), {"axis": 1}, "iuf"))
register(Op("cumprod", "scan", along_axis_type, _cumprod, ("T[3,37]",), {"axis": 0}, "iuf"))
