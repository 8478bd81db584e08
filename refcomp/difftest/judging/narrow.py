"""Intervals through an op on float16 or bfloat16: those in float32, with both ends rounded.

Rounding is monotonic, and float32's error is far below the last place of either. So the interval
nearly always becomes one point again, and only a result that is near a tie may go either way.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from refcomp.difftest.judging.bounds import Bounds
from refcomp.ir import Node, TensorType, Value, lookup
from refcomp.ir.types import Array, finfo
from refcomp.ops.narrow import is_narrow, needs_widening


def in_float32(node: Node) -> Node:
    def wide(value: Value) -> Value:
        if not is_narrow(value.dtype):
            return value
        return replace(value, type=TensorType(value.shape, np.float32), data=None)

    return replace(node, operands=tuple(map(wide, node.operands)), result=wide(node.result))


def widened(x: Bounds) -> Bounds:
    if not is_narrow(x.value.dtype):
        return x
    value, low, high = (part.astype(np.float32) for part in (x.value, x.low, x.high))
    return Bounds(value, low, high, x.free)


def rounded(wide: Bounds, value: Array, loosely: bool) -> Bounds:
    """The bounds of `value`, which is `wide.value` rounded.

    Another system may round later, or not at all. So `loosely` allows a neighbour on each side.
    """
    ends = [lookup("cast").meaning(end, dtype=value.dtype.name) for end in (wide.low, wide.high)]
    if loosely and is_narrow(value.dtype):
        outwards = np.array([-np.inf, np.inf], value.dtype)
        ends = [np.nextafter(end, way) for end, way in zip(ends, outwards, strict=True)]
    return Bounds.around(value, ends, wide.free)


def coarsest_rounding(nodes: Iterable[Node]) -> float:
    """The epsilon of the coarsest narrow dtype that a node rounds to, or 0 if none does."""
    dtypes = [
        node.result.dtype
        for node in nodes
        if node.op == "cast" or needs_widening(lookup(node.op), node.operands, node.attrs)
    ]
    return max((float(finfo(x).eps) for x in dtypes if is_narrow(x)), default=0)
