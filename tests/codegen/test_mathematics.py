import math

import numpy as np
import pytest

import refcomp as rc

FUNCTIONS = {
    "exp": (np.exp, np.exp),
    "log": (np.log, np.log),
    "tanh": (np.tanh, np.tanh),
    "erf": (rc.nn.erf, np.vectorize(math.erf)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_vector_functions_are_within_4_ulp(name):
    traced, exact = FUNCTIONS[name]
    everywhere = np.arange(0, 2**32, 8191, dtype=np.int64).astype(np.uint32).view(np.float32)
    x = np.concatenate(
        [everywhere, np.linspace(-110, 95, 10**5), np.linspace(-4, 4, 10**5)], dtype="f"
    )
    found = rc.jit(traced)(x)
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64))
        rounded = expected.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    errors = np.abs(found[finite] - expected[finite]) / np.spacing(np.abs(rounded[finite]))
    assert errors.max() <= 4
