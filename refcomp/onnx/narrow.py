"""An operator on float16 or bfloat16 computes in float32 and rounds once, as one op does.

A formula of several ops must be told to: in float16, ReduceL2 of [300, 400] would overflow at the
squares, though the result is 500.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from refcomp.ir.types import is_float
from refcomp.ops.narrow import is_narrow


def widened(x: Any) -> Any:
    """A narrow float as float32. Anything else, such as an absent input, is left as it is."""
    return x.astype(np.float32) if hasattr(x, "dtype") and is_narrow(x.dtype) else x


def rounds_once(converter: Callable[..., Any]) -> Callable[..., Any]:
    """For an operator whose float inputs and outputs all have one dtype."""

    @functools.wraps(converter)
    def converted(*inputs: Any, **attrs: Any) -> Any:
        floats = {x.dtype for x in inputs if x is not None and is_float(x.dtype)}
        if len(floats) != 1 or not is_narrow(dtype := floats.pop()):
            return converter(*inputs, **attrs)

        def rounded(y: Any) -> Any:
            return y.astype(dtype) if y is not None and is_float(y.dtype) else y

        result = converter(*map(widened, inputs), **attrs)
        return map(rounded, result) if isinstance(result, Iterator) else rounded(result)

    return converted
