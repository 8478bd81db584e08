"""Composites are ops defined by a formula over other ops.

One function serves twice. Run on arrays, it is the op's meaning. Traced, it is the op's
decomposition, so nothing after that pass needs to know that the op exists.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from refcomp.ir.op import Op, register, require
from refcomp.ir.types import TensorType
from refcomp.ops.dispatch import call
from refcomp.ops.reduce import along_axis_type, reduced_type
from refcomp.ops.rules import common_dtype, require_axis


def relu(x: Any) -> Any:
    return np.maximum(x, 0)


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def gelu(x: Any, approximate: str) -> Any:
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    return 0.5 * x * (1 + call("erf", x * math.sqrt(0.5)))


def mean(x: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    return call("sum", x, axes=axes, keepdims=keepdims) / math.prod(x.shape[a] for a in axes)


def _below_peak(x: Any, axis: int) -> Any:
    """Subtracting the largest element changes no softmax, and keeps `exp` from overflowing."""
    return x - call("max", x, axes=(axis,), keepdims=True) if 0 not in x.shape else x


def softmax(x: Any, axis: int) -> Any:
    weights = np.exp(_below_peak(x, axis))
    return weights / call("sum", weights, axes=(axis,), keepdims=True)


def log_softmax(x: Any, axis: int) -> Any:
    shifted = _below_peak(x, axis)
    # The peak's own term is 1, which would swallow small ones. Leave it out, and use log1p.
    at_peak = shifted == 0
    rest = call("sum", np.where(at_peak, 0, np.exp(shifted)), axes=(axis,), keepdims=True)
    ties = call("sum", at_peak.astype(x.dtype), axes=(axis,), keepdims=True) - 1
    return shifted - np.log1p(rest + ties)


def layer_norm(x: Any, axes: tuple[int, ...], eps: float) -> Any:
    # Centre first: mean(x*x) - mean(x)**2 cancels to nothing when the mean is large.
    centred = x - mean(x, axes, keepdims=True)
    return centred / np.sqrt(mean(centred * centred, axes, keepdims=True) + eps)


def batch_norm(x: Any, mean: Any, variance: Any, weight: Any, bias: Any, eps: float) -> Any:
    channels = (x.shape[1],) + (1,) * (x.ndim - 2)
    scale = weight / np.sqrt(variance + eps)
    return (x - mean.reshape(channels)) * scale.reshape(channels) + bias.reshape(channels)


def _same_type(x: TensorType) -> TensorType:
    return x


def _gelu_type(x: TensorType, *, approximate: str) -> TensorType:
    require(approximate in ("none", "tanh"), 'approximate must be "none" or "tanh"')
    return x


def _layer_norm_type(x: TensorType, *, axes: tuple[int, ...], eps: float) -> TensorType:
    require(isinstance(eps, int | float), "eps must be a number")
    reduced_type(x, axes=axes, keepdims=True)
    return x


def _batch_norm_type(x: TensorType, *statistics: TensorType, eps: float) -> TensorType:
    require_axis(1, x)
    require(isinstance(eps, int | float), "eps must be a number")
    shapes = [s.shape for s in statistics]
    require(shapes == [x.shape[1:2]] * 4, "needs a mean, variance, weight and bias per channel")
    return TensorType(x.shape, common_dtype(x, *statistics))


def _register(
    formula: Callable[..., Any],
    infer: Callable[..., TensorType],
    example: tuple[str, ...] = ("T[3,37]",),
    kinds: str = "f",
    **defaults: Any,
) -> None:
    name = formula.__name__
    register(Op(name, "composite", infer, formula, example, {}, kinds, defaults, formula=formula))


_register(relu, _same_type, kinds="iuf")
_register(sigmoid, _same_type)
_register(gelu, _gelu_type, approximate="none")
_register(mean, reduced_type, axes=None, keepdims=False)
_register(softmax, along_axis_type, axis=-1)
_register(log_softmax, along_axis_type, axis=-1)
_register(layer_norm, _layer_norm_type, axes=(-1,), eps=1e-5)
_register(batch_norm, _batch_norm_type, ("T[2,5,19]", *["T[5]"] * 4), eps=1e-5)
