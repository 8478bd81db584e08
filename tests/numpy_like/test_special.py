"""SciPy's ufuncs that are formulas keep their relative accuracy, in the tails too."""

import math

import numpy as np
import pytest

import refcomp as rc
from refcomp.tracing.arithmetic import FORMULAS
from tests.support import assert_same, both_paths, corners


@pytest.mark.parametrize(("dtype", "last"), [("float32", 11), ("float64", 28)])
def test_erfc_is_accurate_until_it_underflows(dtype, last):
    x = np.concatenate([np.linspace(-6, last, 5001, dtype=dtype), corners(dtype)])
    exact = np.array([math.erfc(value) for value in x.tolist()]).astype(dtype)
    for found in both_paths(FORMULAS["erfc"], x):
        assert_same(found, exact, ulp=8)


@pytest.mark.extras
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize(
    "name", ["expit", "log_expit", "logit", "erfc", "ndtr", "xlogy", "xlog1py"]
)
def test_scipys_ufuncs(name, dtype):
    from scipy import special

    ufunc = getattr(special, name)
    near = np.concatenate([np.linspace(-3, 3, 601), 0.5 + 0.1 ** np.arange(8), [-80, 30]])
    x = np.concatenate([near.astype(dtype), corners(dtype)])
    operands = (x,) if ufunc.nin == 1 else (x[:, None], corners(dtype))
    widest = dtype if name == "expit" else float  # in float32, SciPy's expit(-100) is 0 as well
    with np.errstate(all="ignore"):
        exact = ufunc(*(y.astype(widest) for y in operands)).astype(ufunc(*operands).dtype)
    graph = rc.trace(lambda *xs: ufunc(*xs), *operands)
    assert_same(rc.interpret(graph, *operands), exact, ulp=16, zero_signs=False)


def test_a_ufunc_is_not_taken_for_scipys_because_of_its_name():
    import numba

    @numba.vectorize(["float64(float64)"])
    def expit(x):
        return x

    with pytest.raises(rc.TraceError, match="not NumPy's"):
        rc.trace(lambda x: expit.ufunc(x), np.ones(2))
