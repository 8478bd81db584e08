"""Joins place arrays side by side: each result element comes from exactly one operand."""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp.ir.op import Op, no_arithmetic, register, require
from refcomp.ir.types import Array, TensorType
from refcomp.ops.rules import common_dtype, require_axis, require_padding
from refcomp.ops.window import Padding


def _concatenate_type(*parts: TensorType, axis: int) -> TensorType:
    require(parts, "needs an operand")
    for part in parts:
        require_axis(axis, part)
    others = {(part.shape[:axis], part.shape[axis + 1 :]) for part in parts}
    require(len(others) == 1, f"the shapes may differ only along axis {axis}")
    before, after = others.pop()
    return TensorType((*before, sum(p.shape[axis] for p in parts), *after), common_dtype(*parts))


def _concatenate(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


def _pad_type(x: TensorType, fill: TensorType, *, padding: Padding) -> TensorType:
    require(fill.shape == (), "the fill value must have no axes")
    require_padding(padding, x.ndim)
    shape = [extent + sum(pair) for extent, pair in zip(x.shape, padding, strict=True)]
    return TensorType(shape, common_dtype(x, fill))


def _pad(x: Array, fill: Array, padding: Padding) -> Any:
    return np.pad(x, padding, constant_values=fill) if padding else x


_JOINED = ("T[3,19]", "T[3,21]"), {"axis": 1}
_PADDED = ("T[3,19]", "T[]"), {"padding": ((1, 0), (2, 3))}
register(Op("concatenate", "join", _concatenate_type, _concatenate, *_JOINED, work=no_arithmetic))
register(Op("pad", "join", _pad_type, _pad, *_PADDED, work=no_arithmetic))
