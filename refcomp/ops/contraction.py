"""Contractions multiply two operands and sum over the axes that they share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from refcomp.ir.graph import Node
from refcomp.ir.op import Op, register, require
from refcomp.ir.sizes import holds_size
from refcomp.ir.types import Array, TensorType
from refcomp.ops.rules import accumulator, broadcast_shape, common_dtype
from refcomp.ops.window import WINDOW_EXAMPLE, taps, window_positions


def _matmul_type(a: TensorType, b: TensorType) -> TensorType:
    require(a.ndim >= 2 and b.ndim >= 2, "both operands need two axes or more")
    require(a.shape[-1] == b.shape[-2], f"{a.shape[-1]} columns meet {b.shape[-2]} rows")
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    return TensorType((*batch, a.shape[-2], b.shape[-1]), common_dtype(a, b))


def _matmul(a: Array, b: Array) -> Any:
    wide = accumulator(a.dtype)
    return (a.astype(wide) @ b.astype(wide)).astype(a.dtype)


def _conv_type(x: TensorType, w: TensorType, *, groups: int, **window: Any) -> TensorType:
    """`x` is (batch, channel, *space) and `w` is (filter, channel within its group, *window)."""
    require(x.ndim == w.ndim, "the input and the weights need the same number of axes")
    positions = window_positions(x, w.shape[2:], **window)
    require(type(groups) is int and groups >= 1, "groups must be 1 or more")
    require(w.shape[0] % groups == 0, f"{w.shape[0]} filters do not divide into {groups} groups")
    require(groups == 1 or not holds_size(w.shape[:2]), "a group must have a fixed size")
    channels = w.shape[1] * groups
    require(x.shape[1] == channels, f"the weights take {channels} channels, not {x.shape[1]}")
    return TensorType((x.shape[0], w.shape[0], *positions), common_dtype(x, w))


def _conv(x: Array, w: Array, *, groups: int, **window: Any) -> Any:
    """Each cell of the window is a matmul over channels; the convolution is their sum."""
    shape = _conv_type(TensorType.of(x), TensorType.of(w), groups=groups, **window).shape
    wide = accumulator(x.dtype)
    total = np.zeros(shape, wide)
    for cell, seen in taps(x.astype(wide), 0, w.shape[2:], **window):
        at_cell: Any = (..., *cell)
        filters = w[at_cell].astype(wide).reshape(groups, w.shape[0] // groups, w.shape[1])
        pixels = seen.reshape(len(x), groups, w.shape[1], math.prod(shape[2:]))
        total += (filters @ pixels).reshape(shape)
    return total.astype(x.dtype)


def _work(node: Node) -> int:
    """Two operations for each multiply-add."""
    left, right = (operand.type for operand in node.operands)
    terms = left.capacity[-1] if node.op == "matmul" else math.prod(right.capacity[1:])
    return 2 * node.result.size * terms


_MATMUL = ("T[2,7,5]", "T[5,19]")
_CONV = ("T[2,4,7,6]", "T[6,2,3,2]"), {**WINDOW_EXAMPLE, "groups": 2}
register(Op("matmul", "contraction", _matmul_type, _matmul, _MATMUL, work=_work))
register(Op("conv", "contraction", _conv_type, _conv, *_CONV, "iuf", {"groups": 1}, _work))
