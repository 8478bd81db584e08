"""The pieces of shape rules that several families share."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from refcomp.ir.errors import GraphError
from refcomp.ir.op import require
from refcomp.ir.sizes import Size
from refcomp.ir.types import DType, Shape, TensorType, is_float


def common_dtype(*types: TensorType) -> DType:
    """The IR never promotes: tracing has already made every cast explicit."""
    require(len({t.dtype for t in types}) == 1, "the operands need one dtype; insert a cast")
    return types[0].dtype


def broadcast_shape(*shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    result = []
    for extents in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(long := set(extents) - {1}) > 1:
            raise GraphError(f"shapes {' and '.join(map(str, shapes))} do not broadcast")
        result.append(long.pop() if long else 1)
    return tuple(reversed(result))


def require_axis(axis: Any, x: TensorType) -> None:
    require(type(axis) is int and 0 <= axis < x.ndim, f"there is no axis {axis}")


def require_ints(name: str, values: Any, count: int, least: int) -> None:
    whole = isinstance(values, tuple) and all(type(n) is int and n >= least for n in values)
    require(whole and len(values) == count, f"{name} must be {count} integers from {least} up")


def require_sizes(name: str, values: Any, count: int) -> None:
    """From 0 up. For a dynamic size that is checked at each call; see `ir/lengths.py`."""
    if isinstance(values, tuple):
        values = tuple(0 if isinstance(n, Size) else n for n in values)
    require_ints(name, values, count, 0)


def require_padding(padding: Any, count: int) -> None:
    require(isinstance(padding, tuple) and len(padding) == count, f"padding needs {count} pairs")
    for pair in padding:
        require_ints("each (before, after) of padding", pair, 2, 0)


def accumulator(dtype: DType) -> DType:
    """The reference adds floats in float64, so that its own rounding is negligible."""
    return np.dtype(np.float64) if is_float(dtype) else dtype


def lowest(dtype: DType) -> Any:
    """The value that never wins a maximum."""
    if dtype.kind == "i":
        return dtype.type(np.iinfo(dtype).min)
    return dtype.type(-np.inf if is_float(dtype) else 0)


def highest(dtype: DType) -> Any:
    """The value that never wins a minimum."""
    return -lowest(dtype) if is_float(dtype) else ~lowest(dtype)
