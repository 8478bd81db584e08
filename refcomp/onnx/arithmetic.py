"""ONNX's elementwise operators."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from refcomp import nn
from refcomp.ir import Node
from refcomp.ir.errors import Unsupported
from refcomp.ir.types import is_float
from refcomp.onnx.narrow import rounds_once, widened
from refcomp.onnx.registry import converts
from refcomp.onnx.tensors import dtype_of
from refcomp.tracing import Tracer

UFUNCS: dict[str, np.ufunc] = {
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Neg": np.negative},
    **{"Abs": np.absolute, "Sign": np.sign, "Reciprocal": np.reciprocal, "Sqrt": np.sqrt},
    **{"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint, "Exp": np.exp, "Log": np.log},
    **{"Sin": np.sin, "Cos": np.cos, "Tan": np.tan},
    **{"Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan},
    **{"Sinh": np.sinh, "Cosh": np.cosh, "Tanh": np.tanh},
    **{"Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh},
    **{"Equal": np.equal, "Less": np.less, "Greater": np.greater, "IsNaN": np.isnan},
    **{"LessOrEqual": np.less_equal, "GreaterOrEqual": np.greater_equal},
    **{"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor, "Not": np.logical_not},
    **{"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or},
    **{"BitwiseXor": np.bitwise_xor, "BitwiseNot": np.invert},
}


def _of_inputs(ufunc: np.ufunc) -> Callable[..., Any]:
    """The bare ufunc would take an extra input for `out`, and an attribute for an option."""
    return (lambda x: ufunc(x)) if ufunc.nin == 1 else (lambda a, b: ufunc(a, b))


for _operator, _ufunc in UFUNCS.items():
    converts(_operator)(_of_inputs(_ufunc))  # Sub is refined below

converts("Expm1", since=29)(_of_inputs(np.expm1))
converts("Log1p", since=29)(_of_inputs(np.log1p))
converts("Relu")(nn.relu)
converts("Sigmoid")(nn.sigmoid)
converts("Gelu", since=20)(nn.gelu)
converts("Where", since=9)(lambda condition, x, y: np.where(condition, x, y))
converts("Max")(lambda *parts: functools.reduce(np.maximum, parts))
converts("Min")(lambda *parts: functools.reduce(np.minimum, parts))
converts("Sum")(rounds_once(lambda *parts: functools.reduce(np.add, parts)))
converts("Mean")(rounds_once(lambda *parts: functools.reduce(np.add, parts) / len(parts)))


@converts("Sub")
def _sub(a: Any, b: Any) -> Any:
    """Tools that inline ONNX's functions write LogSoftmax out. The composite is more accurate."""
    producer = a.recording.builder.producer

    def made_by(op: str, node: Node | None, operand: int = 0) -> Node | None:
        source = node and producer(node.operands[operand])
        return source if source and source.op == op else None

    # Is it `a - log(sum(exp(a)))`, where `a = x - max(x)` along the same one axis?
    log, shift = producer(b.value), producer(a.value)
    if log and shift and (log.op, shift.op) == ("log", "subtract"):
        total, peak = made_by("sum", log), made_by("max", shift, 1)
        exp = made_by("exp", total)
        if total and peak and exp and total.attrs == peak.attrs and total.attrs["keepdims"]:
            x, axes = shift.operands[0], total.attrs["axes"]
            if len(axes) == 1 and (*exp.operands, *peak.operands) == (a.value, x):
                return nn.log_softmax(Tracer(a.recording, x), axes[0])
    return a - b


@converts("Div")
def _div(a: Any, b: Any) -> Any:
    """Integer division rounds towards zero, where NumPy's rounds down."""
    if is_float(a.dtype):
        return a / b
    return a // b if a.dtype.kind == "u" else (a - np.fmod(a, b)) // b


@converts("Mod", since=10)
def _mod(a: Any, b: Any, *, fmod: int = 0) -> Any:
    return np.fmod(a, b) if fmod else a % b


@converts("Pow")
def _pow(base: Any, exponent: Any) -> Any:
    """The result has the base's dtype. Compute in that too, unless the exponent would change."""
    dtype, base, exponent = base.dtype, widened(base), widened(exponent)
    known = exponent.value.data
    if known is not None and (known.astype(base.dtype) == known).all():
        exponent = exponent.astype(base.dtype, copy=False)
    elif base.dtype.kind == "i" and exponent.dtype == np.uint64:  # NumPy would go to floats
        exponent = exponent.astype(np.int64)
    return np.power(base, exponent).astype(dtype, copy=False)


@converts("BitShift", since=11)
def _bit_shift(x: Any, count: Any, *, direction: str) -> Any:
    if direction not in ("LEFT", "RIGHT"):
        raise Unsupported(f"direction={direction!r} is not supported")
    return x << count if direction == "LEFT" else x >> count


@converts("Erf", since=9)
def _erf(x: Any) -> Any:
    return nn.erf(x).astype(x.dtype, copy=False)


@converts("IsInf", since=10)
def _is_inf(x: Any, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    if detect_negative and detect_positive:
        return np.isinf(x)
    if detect_negative or detect_positive:
        return x == (np.inf if detect_positive else -np.inf)
    return np.zeros_like(x, bool)


@converts("Cast", since=6)
def _cast(x: Any, *, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    """The last two attributes concern only 8-bit floats."""
    return x.astype(dtype_of(to))


@converts("CastLike", since=15)
def _cast_like(x: Any, like: Any, *, saturate: int = 1, round_mode: str = "up") -> Any:
    return x.astype(like.dtype)


@converts("Clip")
def _clip(x: Any, min: Any = None, max: Any = None) -> Any:
    """The bounds were attributes before opset 11. If they cross, `max` wins."""
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@converts("PRelu", since=7)
def _prelu(x: Any, slope: Any) -> Any:
    return np.where(x < 0, x * slope, x)


@converts("LeakyRelu")
@rounds_once
def _leaky_relu(x: Any, *, alpha: float = 0.01) -> Any:
    return _prelu(x, alpha)


@converts("Elu")
@rounds_once
def _elu(x: Any, *, alpha: float = 1.0) -> Any:
    return np.where(x < 0, alpha * np.expm1(x), x)


@converts("HardSigmoid")
@rounds_once
def _hard_sigmoid(x: Any, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return _clip(alpha * x + beta, 0, 1)


@converts("HardSwish", since=14)
@rounds_once
def _hard_swish(x: Any) -> Any:
    return x * _hard_sigmoid(x, alpha=1 / 6)


@converts("Softplus")
@rounds_once
def _softplus(x: Any) -> Any:
    """`log(1 + exp(x))`, arranged so that `exp` cannot overflow."""
    return nn.relu(x) + np.log1p(np.exp(-abs(x)))


# The function bodies of these two compute in float64.


@converts("Selu")
@rounds_once
def _selu(x: Any, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Any:
    return gamma * _elu(x, alpha=alpha)


@converts("Mish", since=18)
@rounds_once
def _mish(x: Any) -> Any:
    return x * np.tanh(_softplus(x))
