"""Sorting is one op, a stable `argsort`. Sorted values are a gather by its result.

NaN sorts last, whatever its sign, and -0.0 ties with 0.0.
"""

from __future__ import annotations

import numpy as np

from refcomp.ir.graph import Node
from refcomp.ir.op import Op, register, require
from refcomp.ir.types import Array, TensorType
from refcomp.ops.rules import require_axis

ARGSORT = "array.argsort"


def _argsort_type(x: TensorType, *, axis: int) -> TensorType:
    require_axis(axis, x)
    require(type(x.shape[axis]) is int, f"cannot sort along the dynamic axis {x.shape[axis]}")
    return TensorType(x.shape, np.int64)


def _argsort(x: Array, axis: int) -> Array:
    return np.argsort(x, axis, kind="stable").astype(np.int64, copy=False)


def _comparisons(node: Node) -> int:
    length: int = node.result.shape[node.attrs["axis"]]
    return node.result.size * length.bit_length()


_EXAMPLE = ("T[3,37]",), {"axis": 1}
register(Op(ARGSORT, "sort", _argsort_type, _argsort, *_EXAMPLE, work=_comparisons, since=2))
