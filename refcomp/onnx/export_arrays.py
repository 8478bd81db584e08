"""Updates and sorts in ONNX's terms.

ONNX has no update of a slice, and its scatters have no window. So the destination is seen as a
matrix whose rows are written whole, and the number of each new row is computed in the model.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from refcomp.ir import Node
from refcomp.ir.sizes import capacity
from refcomp.ir.types import Shape
from refcomp.onnx.formulas import is_nan
from refcomp.onnx.writer import Tensor, Writer, apply, counting, reshape, where

_REDUCTIONS = {"add": "add", "multiply": "mul", "maximum": "max", "minimum": "min"}
_ON_ONE_BIT = {"bitwise_and": "min", "bitwise_or": "max", "bitwise_xor": "add"}
_ON_BOOLS = {"add": "bitwise_or", "maximum": "bitwise_or"}
_ON_BOOLS |= {"multiply": "bitwise_and", "minimum": "bitwise_and"}


def write_update(node: Node, x: Tensor, new: Tensor, *indices: Tensor) -> Tensor:
    destination, written = node.operands[:2]
    if not written.size:
        return x
    if not destination.shape:
        return new
    places, inner = _rows_written(node, x.writer, indices)
    height, width = _as_matrix(destination.shape, inner)
    count, _ = _as_matrix(written.shape, inner)
    x, new = reshape(x, (height, width)), reshape(new, (count, width))
    if combine := node.attrs.get("combine"):
        places = apply("Expand", reshape(places, (count, 1)), (count, width))
        result = _combined(combine, x, places, new)
    elif indices and capacity(written.shape[0]) > 1:
        # ONNX does not say which of two writes wins. So find the last, and gather each row.
        places = reshape(places, (count,))
        old, later = counting(x.writer, 0, height), counting(x.writer, height, count)
        sources = _scatter("max", old, places, later)
        result = apply("Gather", apply("Concat", x, new, axis=0), sources)
    else:
        result = apply("ScatterND", x, reshape(places, (count, 1)), new)
    return reshape(result, destination.shape)


def _as_matrix(shape: Shape, inner: int) -> tuple[int, int]:
    return math.prod(shape[: len(shape) - inner]), math.prod(shape[len(shape) - inner :])


def _rows_written(node: Node, writer: Writer, indices: tuple[Tensor, ...]) -> tuple[Tensor, int]:
    """The row that each part of the new elements goes to, and how many axes a row has.

    A row is the trailing axes that are written whole. For `x[ids, 1:3] = new`, where `x` has the
    shape (9, 4, 5), it is the last axis, and the rows are `4 * ids[:, None] + [1, 2]`.
    """
    shape, along = node.result.shape, node.attrs.get("along", ())
    others = [axis for axis in range(len(shape)) if axis not in along]
    extents = node.operands[1].shape[bool(along) :]
    spans = zip(node.attrs["start"], extents, node.attrs["step"], strict=True)
    window = dict(zip(others, spans, strict=True))
    outer = len(shape)
    while outer and window.get(outer - 1) == (0, shape[outer - 1], 1):
        outer -= 1
    strides = [math.prod(shape[axis + 1 : outer]) for axis in range(outer)]
    rows = writer.constant(0, np.int64)
    for axis, index in zip(along, indices, strict=True):
        # Gather counts a negative index from the end, and refuses one that is out of range.
        offsets = counting(writer, 0, shape[axis], strides[axis])
        rows = rows + apply("Gather", offsets, index.to(np.int64))
    for axis in (axis for axis in others if axis < outer):
        start, extent, step = window[axis]
        step = step if capacity(extent) > 1 else 1
        offsets = counting(writer, start * strides[axis], extent, step * strides[axis])
        rows = apply("Unsqueeze", rows, (-1,)) + offsets
    return rows, len(shape) - outer


def _scatter(reduction: str, x: Tensor, places: Tensor, new: Tensor) -> Tensor:
    return x.writer.node("ScatterElements", [x, places, new], x.dtype, reduction=reduction)


def _combined(combine: str, x: Tensor, places: Tensor, new: Tensor) -> Tensor:
    if x.dtype.kind == "b":
        combine = _ON_BOOLS.get(combine, combine)
    if combine in _ON_ONE_BIT:
        return _bit_by_bit(_ON_ONE_BIT[combine], x, places, new)
    result = _scatter(_REDUCTIONS[combine], x, places, new)
    if x.dtype.kind == "f" and combine in ("maximum", "minimum"):
        nans = _combined("bitwise_or", is_nan(x), places, is_nan(new))
        return where(nans, math.nan, result)
    return result


def _bit_by_bit(reduction: str, x: Tensor, places: Tensor, new: Tensor) -> Tensor:
    """ONNX has no bitwise reductions. On one bit they are a minimum, a maximum and a sum."""
    unsigned = np.dtype(f"u{x.dtype.itemsize}")
    old, new, bits = x.to(unsigned), new.to(unsigned), []
    for bit in range(1 if x.dtype.kind == "b" else 8 * unsigned.itemsize):
        mask = x.writer.constant(1 << bit, unsigned)
        masked = functools.partial(apply, "BitwiseAnd", mask)
        bits.append(masked(_scatter(reduction, masked(old), places, masked(new))))
    return functools.reduce(functools.partial(apply, "BitwiseOr"), bits).to(x.dtype)


def write_argsort(node: Node, x: Tensor) -> Tensor:
    """TopK is stable, but says nothing of NaN. So a second sort moves each NaN to the end."""
    axis = node.attrs["axis"]

    def order(keys: Tensor) -> Tensor:
        count = x.writer.sizes((node.result.shape[axis],))
        dtypes = keys.dtype, np.dtype(np.int64)
        return x.writer.results("TopK", [keys, count], dtypes, axis=axis, largest=0)[1]

    if x.dtype == np.uint64:  # flipping the top bit maps it onto int64 in order
        return order(apply("BitwiseXor", x.to(np.int64), -(2**63)))
    if x.dtype.kind != "f":
        return order(x.to(np.int64))
    nans = is_nan(x)
    first = order(where(nans, math.inf, x))
    second = order(apply("GatherElements", nans.to(np.int32), first, axis=axis))
    return apply("GatherElements", first, second, axis=axis)
