"""Sizes as data. `iota` counts up from `start`: a length itself, or the positions along one.

With `shape=()` it is the number `start`, which is how a mean divides by a length. With
`shape=(n,)` it is `np.arange(start, start + n)`. Either may be dynamic.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from refcomp.ir.op import Op, no_arithmetic, register, require
from refcomp.ir.sizes import Size
from refcomp.ir.types import Array, Shape, TensorType

IOTA = "array.iota"


def _iota_type(*, start: Any, shape: Shape) -> TensorType:
    require(type(start) is int or isinstance(start, Size), "start must be an integer or a size")
    require(isinstance(shape, tuple) and len(shape) < 2, "shape must have one axis, or none")
    return TensorType(shape, np.int64)


def _iota(start: int, shape: Shape) -> Array:
    return np.arange(start, start + math.prod(shape), dtype=np.int64).reshape(shape)


register(Op(IOTA, "iota", _iota_type, _iota, defaults={"start": 0}, work=no_arithmetic, since=2))
