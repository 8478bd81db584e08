"""ONNX's operators that make constants, or move elements without changing them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from refcomp.ir.errors import Unsupported
from refcomp.onnx.registry import converts, integers
from refcomp.ops import call


@converts("Constant")
def _constant(**attrs: Any) -> Any:
    ((kind, value),) = attrs.items()
    if kind == "value":
        return value
    if not kind.startswith(("value_float", "value_int")):
        raise Unsupported(f"{kind} is not supported")
    return np.array(value, np.float32 if "float" in kind else np.int64)


@converts("Identity")
def _identity(x: Any) -> Any:
    return x


@converts("Shape")
def _shape(x: Any, *, start: int = 0, end: int | None = None) -> Any:
    return np.array(x.shape[start:end], np.int64)


@converts("Reshape", since=5)
def _reshape(x: Any, shape: Any, *, allowzero: int = 0) -> Any:
    sizes = integers(shape, "shape")
    return x.reshape(
        [x.shape[n] if size == 0 and not allowzero else size for n, size in enumerate(sizes)]
    )


@converts("Flatten")
def _flatten(x: Any, *, axis: int = 1) -> Any:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@converts("Unsqueeze")
def _unsqueeze(x: Any, axes: Any) -> Any:
    return np.expand_dims(x, tuple(integers(axes, "axes")))


@converts("Transpose")
def _transpose(x: Any, *, perm: Any = None) -> Any:
    return np.transpose(x, perm)


@converts("Concat", since=4)
def _concat(*parts: Any, axis: int) -> Any:
    return np.concatenate(parts, axis)


@converts("Gather")
def _gather(x: Any, indices: Any, *, axis: int = 0) -> Any:
    return call("take", x, indices, axis=axis)


@converts("Slice")
def _slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    starts, ends = integers(starts, "starts"), integers(ends, "ends")
    axes = range(len(starts)) if axes is None else integers(axes, "axes")
    steps = [1] * len(starts) if steps is None else integers(steps, "steps")
    key = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards from before the first element, ONNX keeps that element; Python does not.
        key[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(key)]
