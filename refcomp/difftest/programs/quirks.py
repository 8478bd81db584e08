"""Statements that random programs leave out, because tracing need not match NumPy on them.

In most, NumPy's result is an accident or is undefined. In float16, refcomp differs by design.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from refcomp.difftest.programs.script import variables_in

# BLAS skips a scalar factor of 0, bins with a NaN are in no order, and no integer holds a NaN.
ONLY_IF_FINITE = re.compile(r"(?<!vec)(?<!v)dot\(|inner|digitize.*sort|dtype='u?int")
SEVERAL_STEPS = re.compile("norm|cross|var|std|average|polyval|trapezoid")


def is_a_quirk(line: str, x: Any, variables: dict[str, Any]) -> bool:
    """`x` is the array that the statement was written around."""
    is_nanquantile = bool(re.search("nan(quantile|percentile)", line))
    is_finite = all(np.isfinite(variables.get(name, 0)).all() for name in variables_in(line))
    return (
        (".at(" in line and x.dtype == "uint64")  # it may cast back from a negative float
        or (".at(" in line and _may_leave_its_range(line, x))
        or (is_nanquantile and not x.size)  # it drops an axis
        or (is_nanquantile and not is_finite and x.itemsize < 8)  # all-NaN data change its dtype
        or (bool(re.search("bitwise_and.*dtype=.*out=", line)))  # its identity passes through `out`
        or ("einsum('ii" in line and not x.size)  # it reads a diagonal that is not there
        or bool(re.search("(choose.*mode=|vecdot|matvec|vecmat).*out=", line))  # may read its `out`
        or (bool(re.search("nan(max|min).*where=", line)) and not x.ndim)  # it drops `initial`
        or _may_overflow_float16(line, x)
        or ("apply_along_axis" in line and "out=" in line)
        or (bool(re.search("dot|inner", line)) and "([])" in line)  # it takes the other's dtype
        or (bool(ONLY_IF_FINITE.search(line)) and not is_finite)
    )


def _may_leave_its_range(line: str, x: Any) -> bool:
    """A float that is combined with an integer is cast back, which is defined only if it fits."""
    is_mixed = x.dtype.kind in "iu" and re.search(r"float|\d\.\d", line)
    return bool(is_mixed and (abs(x.astype(float)) > np.iinfo(x.dtype).max // 2).any())


def _may_overflow_float16(line: str, x: Any) -> bool:
    """NumPy rounds each step of a function to float16, and refcomp only its results."""
    if x.dtype != "float16" and "'float16'" not in line:
        return False
    bits = np.log2(np.maximum(abs(x.astype(float)), 1))
    if re.search(r"prod|multiply\.", line):
        return bool(bits.sum() >= 15)
    return bool(SEVERAL_STEPS.search(line) and 3 * np.max(bits, initial=0) >= 14)
