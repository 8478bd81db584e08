"""Trace a line of NumPy once, with dynamic axes, and compare it with NumPy at several lengths."""

import warnings

import numpy as np

import refcomp as rc
import refcomp.numpy as rnp
from refcomp.ir.sizes import at
from tests.numpy_like.agreement import as_function, leaves

NUMPY_FAILS = (ValueError, IndexError, ZeroDivisionError, OverflowError, rc.GraphError)


def traced(line, types, module=rnp):
    """The graph returns the line's results, and then each array as the line left it."""

    def fn(arrays):
        results = leaves(as_function(line, module)(arrays))
        return [rc.asarray(x).copy() for x in (*results, *arrays.values())]

    return rc.trace(fn, types)


def with_lengths(array, shape, lengths):
    """Its elements, repeated or cut to fit."""
    for axis, size in enumerate(shape):
        if not isinstance(size, int):
            array = array.take(np.arange(at(size, lengths)), axis, mode="wrap")
    return array.copy()


def numpys(line, arrays):
    """None where NumPy has no answer."""
    arrays = {name: x.copy() for name, x in arrays.items()}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return [*leaves(as_function(line, np)(arrays)), *arrays.values()]
        except NUMPY_FAILS:
            return None


def agrees_at(graph, line, arrays):
    """False if the call is an error, and None if only NumPy's is. Any answer must be NumPy's."""
    expected = numpys(line, arrays)
    try:
        found = leaves(rc.interpret(graph, *arrays.values()))
    except (rc.InputError, rc.OutOfRange):
        return expected is None
    if expected is None:
        return None
    for ours, wanted in zip(found, map(np.asarray, expected), strict=False):
        assert (ours.dtype, ours.shape) == (wanted.dtype, wanted.shape), line
        if wanted.dtype.kind == "f":
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            np.testing.assert_allclose(ours, wanted, 0, 4e-6 * largest, err_msg=line)
        else:
            np.testing.assert_array_equal(ours, wanted, line)
    return True
