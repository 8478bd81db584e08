"""ONNX's elementwise operators and reductions."""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp import nn
from refcomp.onnx.importer import dtype_of
from refcomp.onnx.registry import converts, integers

for _operator, _function in {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Sqrt": np.sqrt,
    "Relu": nn.relu,
    "Sigmoid": nn.sigmoid,
}.items():
    converts(_operator, since=6)(_function)


@converts("Div", since=7)
def _div(a: Any, b: Any) -> Any:
    """Integer division rounds towards zero, where NumPy's rounds down."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


@converts("Pow", since=7)
def _pow(base: Any, exponent: Any) -> Any:
    if base.dtype.kind == "f":
        exponent = exponent.astype(base.dtype, copy=False)
    return np.power(base, exponent).astype(base.dtype, copy=False)


@converts("Erf")
def _erf(x: Any) -> Any:
    return nn.erf(x).astype(x.dtype, copy=False)


@converts("Cast", since=6)
def _cast(x: Any, *, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    return x.astype(dtype_of(to))


@converts("ReduceMean")
def _reduce_mean(
    x: Any, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Any:
    chosen = [] if axes is None else integers(axes, "axes")
    over = tuple(chosen) if chosen or noop_with_empty_axes else None
    return x.mean(over, keepdims=bool(keepdims)).astype(x.dtype, copy=False)
