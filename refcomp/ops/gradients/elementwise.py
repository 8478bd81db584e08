"""The table of derivatives. Each is multiplied by `g`, which is the chain rule."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from refcomp.ops.gradients.rules import gradient_of

_RULES: dict[str, Callable[..., Any]] = {
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "multiply": lambda g, y, a, b: (g * b, g * a),
    "divide": lambda g, y, a, b: (g / b, -(g * y) / b),
    "remainder": lambda g, y, a, b: (g, -g * (a // b)),
    "fmod": lambda g, y, a, b: (g, -g * np.rint((a - y) / b)),
    "negative": lambda g, y, x: -g,
    "absolute": lambda g, y, x: g * np.sign(x),
    "copysign": lambda g, y, a, b: (g * np.sign(a) * np.sign(y), None),
    "where": lambda g, y, chosen, a, b: (None, np.where(chosen, g, 0), np.where(chosen, 0, g)),
    "sqrt": lambda g, y, x: g / (2 * y),
    "cbrt": lambda g, y, x: g / (3 * y * y),
    "hypot": lambda g, y, a, b: (g * (a / y), g * (b / y)),
    "exp": lambda g, y, x: g * y,
    "exp2": lambda g, y, x: g * y * math.log(2),
    "expm1": lambda g, y, x: g * (y + 1),
    "log": lambda g, y, x: g / x,
    "log2": lambda g, y, x: g / (x * math.log(2)),
    "log10": lambda g, y, x: g / (x * math.log(10)),
    "log1p": lambda g, y, x: g / (1 + x),
    "erf": lambda g, y, x: g * np.exp(-x * x) * (2 / math.sqrt(math.pi)),
    "sin": lambda g, y, x: g * np.cos(x),
    "cos": lambda g, y, x: -g * np.sin(x),
    "tan": lambda g, y, x: g * (1 + y * y),
    "arcsin": lambda g, y, x: g / np.sqrt(1 - x * x),
    "arccos": lambda g, y, x: -g / np.sqrt(1 - x * x),
    "arctan": lambda g, y, x: g / (1 + x * x),
    "sinh": lambda g, y, x: g * np.cosh(x),
    "cosh": lambda g, y, x: g * np.sinh(x),
    "tanh": lambda g, y, x: g * (1 - y * y),
    "arcsinh": lambda g, y, x: g / np.hypot(x, 1),
    "arccosh": lambda g, y, x: g / np.sqrt(x * x - 1),
    "arctanh": lambda g, y, x: g / (1 - x * x),
}
for _name, _rule in _RULES.items():
    gradient_of(_name)(_rule)


@gradient_of("cast", "pin", "copy")
def _unchanged(g: Any, y: Any, x: Any, **attrs: Any) -> Any:
    return g


@gradient_of("sign", "floor", "ceil", "trunc", "rint", "floor_divide")
def _flat_between_steps(g: Any, y: Any, *operands: Any) -> Any:
    return (None,) * len(operands)


@gradient_of("maximum")
def _maximum(g: Any, y: Any, a: Any, b: Any) -> Any:
    """The winner takes all, and a tie is shared."""
    share = np.where(a == b, g / 2, g)
    return np.where(a < b, 0, share), np.where(a > b, 0, share)


@gradient_of("minimum")
def _minimum(g: Any, y: Any, a: Any, b: Any) -> Any:
    return _maximum(g, y, b, a)


@gradient_of("power")
def _power(g: Any, y: Any, a: Any, b: Any) -> Any:
    """`a**0` and `0**b` are constants, for which the plain formulas would give 0 times infinity."""
    lowered = np.where(b == 0, 0, b - 1)
    base = np.where((a == 0) & (b >= 0), 1, a)
    return g * (b * a**lowered), g * y * np.log(base)


@gradient_of("arctan2")
def _arctan2(g: Any, y: Any, a: Any, b: Any) -> Any:
    squared = a * a + b * b
    scale = g / np.where(squared == 0, 1, squared)
    return scale * b, -scale * a
