"""A composite needs no rule, as its formula can be differentiated. These have shorter ones.

Most use the result `y`, so none of the formula's intermediate values has to be stored.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from refcomp.ops.composite import mean
from refcomp.ops.dispatch import call
from refcomp.ops.gradients.reduce import with_axes
from refcomp.ops.gradients.rules import gradient_of


@gradient_of("relu")
def _relu(g: Any, y: Any, x: Any) -> Any:
    return np.where(y <= 0, 0, g)


@gradient_of("sigmoid")
def _sigmoid(g: Any, y: Any, x: Any) -> Any:
    return g * y * (1 - y)


@gradient_of("gelu")
def _gelu(g: Any, y: Any, x: Any, approximate: str) -> Any:
    """The product rule on `x * cdf(x)`."""
    if approximate == "tanh":
        scale = math.sqrt(2 / math.pi)
        tanh = np.tanh(scale * (x + 0.044715 * (x * x * x)))
        cdf, pdf = (
            0.5 * (1 + tanh),
            (1 - tanh * tanh) * (0.5 * scale) * (1 + 3 * 0.044715 * (x * x)),
        )
    else:
        cdf = 0.5 * (1 + call("erf", x * math.sqrt(0.5)))
        pdf = np.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
    return g * (cdf + x * pdf)


@gradient_of("mean")
def _mean(g: Any, y: Any, x: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    return with_axes(g / math.prod(x.shape[axis] for axis in axes), axes, keepdims)


@gradient_of("softmax")
def _softmax(g: Any, y: Any, x: Any, axis: int) -> Any:
    return y * (g - (g * y).sum(axis, keepdims=True))


@gradient_of("log_softmax")
def _log_softmax(g: Any, y: Any, x: Any, axis: int) -> Any:
    return g - np.exp(y) * g.sum(axis, keepdims=True)


@gradient_of("layer_norm")
def _layer_norm(g: Any, y: Any, x: Any, axes: tuple[int, ...], eps: float) -> Any:
    """`y` keeps its mean and its length, so take out the parts of `g` that would change them."""
    centred = x - mean(x, axes, keepdims=True)
    deviation = np.sqrt(mean(centred * centred, axes, keepdims=True) + eps)
    return (g - mean(g, axes, keepdims=True) - y * mean(g * y, axes, keepdims=True)) / deviation
