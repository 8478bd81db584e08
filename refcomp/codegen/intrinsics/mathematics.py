"""The transcendental functions on whole vectors of float32 or float64, within 4 ulp.

numba would call libm once for each lane, which is several times slower. Each function here shrinks
its argument to a small range, where a polynomial is accurate. In place of a branch, it computes
both sides and selects. Most coefficients come from a Taylor series, by `approximation.economized`;
a table of numbers says which fit made it. Read `exponentials` first.
"""

from __future__ import annotations

from collections.abc import Callable

from refcomp.codegen.intrinsics.error_function import erf
from refcomp.codegen.intrinsics.exponentials import exp, exp2, expm1
from refcomp.codegen.intrinsics.hyperbolic import arccosh, arcsinh, arctanh, cosh, sinh, tanh
from refcomp.codegen.intrinsics.lanes import Lanes
from refcomp.codegen.intrinsics.logarithms import log, log1p, log2, log10
from refcomp.codegen.intrinsics.powers import cbrt, hypot
from refcomp.codegen.intrinsics.trigonometry import arccos, arcsin, arctan, arctan2, cos, sin, tan

_FUNCTIONS: tuple[Callable[..., Lanes], ...] = (
    *(exp, exp2, expm1, log, log2, log10, log1p, cbrt, erf, hypot),
    *(sin, cos, tan, arcsin, arccos, arctan, arctan2),
    *(sinh, cosh, tanh, arcsinh, arccosh, arctanh),
)
VECTOR_MATH = {function.__name__: function for function in _FUNCTIONS}
