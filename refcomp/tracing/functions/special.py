"""SciPy's special functions that are formulas over the ops.

SciPy is never imported. `arithmetic.py` looks a ufunc up here by name only once it has found that
very ufunc in `scipy.special`, and passes operands that are already floats.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from refcomp.tracing.arithmetic import FORMULAS
from refcomp.tracing.tracer import emit

ERFC_VANISHES = 28.0  # from here on it is 0, even in float64


def _logit(p: Any) -> Any:
    """Near 0.5 the odds are near 1, and their logarithm would lose its leading digits."""
    return np.where(abs(p - 0.5) < 0.25, 2 * np.arctanh(2 * p - 1), np.log(p / (1 - p)))


def _erfc(x: Any) -> Any:
    """`1 - erf(x)`, without the cancellation that leaves nothing of it in the tail.

    For x > 0, erfc(x) is `x exp(-x²) / π` times the integral of `exp(-t²) / (t² + x²)` over all t.
    The midpoint rule with spacing h gets such an integral to within `exp(-π² / h²)`, except for a
    share of `2 / (1 + exp(2πx / h))` that the poles at ±ix add while x < π / h. Every term is
    positive, so nothing cancels.

    >>> float(_erfc(np.float64(20))) / math.erfc(20)  # doctest: +ELLIPSIS
    1.0...
    """
    h = 0.5 if x.dtype == np.float64 else 0.75
    size = np.minimum(abs(x), ERFC_VANISHES)
    midpoints = itertools.takewhile(lambda t: t < math.pi / h, itertools.count(h / 2, h))
    square = size * size
    integral = sum(2 * h * math.exp(-t * t) / (t * t + square) for t in reversed([*midpoints]))
    poles = np.where(size < math.pi / h, 2 / (1 + np.exp(2 * math.pi / h * size)), 0)
    tail = _times_gaussian(size / math.pi * integral, size) + poles
    return np.where(x < 0, 2 - tail, tail)


def _times_gaussian(y: Any, x: Any) -> Any:
    """`y exp(-x²)`. `exp` would magnify the rounding of x², so x's leading bits go on their own."""
    leading = np.trunc(x * 256) / 256
    return y * np.exp((leading - x) * (leading + x)) * np.exp(-(leading * leading))


def _ndtr(x: Any) -> Any:
    """The normal distribution function. The tail magnifies the rounding of x / √2, in float32."""
    return (_erfc(x.astype(np.float64) * -math.sqrt(0.5)) / 2).astype(x.dtype)


FORMULAS.update(
    erfc=_erfc,
    expit=lambda x: emit("sigmoid", x),
    log_expit=lambda x: np.minimum(x, 0) - np.log1p(np.exp(-abs(x))),
    logit=_logit,
    ndtr=_ndtr,
    xlog1py=lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log1p(y)),
    xlogy=lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log(y)),
)
