"""Calling an op by name: on arrays it computes, and on traced arrays it adds a node."""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp.ir.op import complete_attrs, lookup, result_type
from refcomp.ir.types import TensorType
from refcomp.ops.narrow import meaning_of


def call(op: str, /, *operands: Any, **attrs: Any) -> Any:
    for operand in operands:
        if hasattr(operand, "__refcomp_op__"):
            return operand.__refcomp_op__(op, operands, attrs)
    arrays = [np.asarray(operand) for operand in operands]
    attrs = complete_attrs(op, arrays[0].ndim, attrs)
    result_type(op, [TensorType.of(array) for array in arrays], attrs)
    with np.errstate(all="ignore"):
        return meaning_of(lookup(op), arrays, attrs)
