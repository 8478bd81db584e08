"""float16 and bfloat16 are for storage: an op computes in float32, and rounds its result once.

>>> import numpy as np, ml_dtypes, refcomp as rc
>>> ones = np.ones(1000, ml_dtypes.bfloat16)
>>> float(rc.interpret(rc.trace(np.sum, ones), ones))  # adding in bfloat16 would stop at 256
1000.0
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from refcomp.ir.op import Op, result_type
from refcomp.ir.types import Array, DType, TensorType, is_float

_MOVING_FAMILIES = ("view", "join", "gather", "update", "control", "kernel")
_MOVING_OPS = ("cast", "where", "pin", "copy")


def is_narrow(dtype: DType) -> bool:
    return dtype.itemsize == 2 and is_float(dtype)


def needs_widening(op: Op, operands: Sequence[Any], attrs: Mapping[str, Any]) -> bool:
    """Whether it has narrow operands, and does more than move their elements."""
    if not any(is_narrow(operand.dtype) for operand in operands):
        return False
    if op.family == "update":
        return attrs.get("combine") is not None
    return op.family not in _MOVING_FAMILIES and op.name not in _MOVING_OPS


def meaning_of(op: Op, arrays: Sequence[Array], attrs: Mapping[str, Any]) -> Array:
    if not needs_widening(op, arrays, attrs):
        return np.asarray(op.meaning(*arrays, **attrs))
    dtype = result_type(op.name, [TensorType.of(array) for array in arrays], attrs).dtype
    wide = [x.astype(np.float32) if is_narrow(x.dtype) else x for x in arrays]
    return np.asarray(op.meaning(*wide, **attrs)).astype(dtype)
