"""Run a line of NumPy code as it is and traced, and compare what the two give."""

import functools
import re
import warnings

import numpy as np

import refcomp as rc
from tests.support import assert_same, normal


def _with(array, value, *places):
    array = array.copy()
    for place in places:
        array[place] = value
    return array


ARRAYS = {
    "a": normal(3, 4, 5),
    "m": normal(5, 7).T[::-1],  # 7 by 5, with unusual strides
    "s": normal(3, 3, dtype="float64"),
    "v": normal(5),
    "w": normal(40, dtype="float64"),
    "u": np.sort(normal(23, seed=1).round(1)),  # sorted, with ties
    "t": np.float32(0.3),
    "k": np.int64(2),
    "i": np.array([3, 0, 2, 2, 4, 0, 3]),
    "n": np.array([[5, -3, 5, 0], [-7, 2, 2, 9], [1, 1, -4, 5]], np.int8),
    "b": normal(3, 4) > 0,
    "h": _with(normal(4, 5), np.nan, (0, 1), (1, slice(None)), (3, 0), (3, 4)),  # has holes
    "g": np.array([2, -np.nan, np.inf, -1, np.nan, 0.0, -0.0, -np.inf, 2]),
    "e": np.zeros((0, 3), np.float32),
}


def lines(text):
    return [" ".join(line.split()) for line in text.strip().splitlines()]


def as_function(line, module):
    """The value of the line's last statement, as a function of the arrays that it names."""
    *statements, last = line.split("; ")
    code = compile("\n".join([*statements, f"result = {last}"]), "<line>", "exec")

    def fn(arrays):
        scope = {"np": module, "rc": rc, "nan": np.nan, "inf": np.inf, **arrays}
        exec(code, scope)
        return scope["result"]

    return fn


def arrays_in(line):
    names = set(re.findall(r"\b\w\b", line))
    return {name: x.copy("K") for name, x in ARRAYS.items() if name in names}


def leaves(result):
    if isinstance(result, list | tuple):
        return [leaf for part in result for leaf in leaves(part)]
    return [result]


def expected(line):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return leaves(as_function(line, np)(arrays_in(line)))


def found(line, module=np, jit=False):
    """Each array is copied first, so that the line may write to it."""

    def fn(arrays):
        results = leaves(as_function(line, module)({k: x.copy() for k, x in arrays.items()}))
        return [rc.asarray(result) for result in results]

    arrays = arrays_in(line)
    graph = rc.trace(fn, arrays)
    run = rc.compile(graph) if jit else functools.partial(rc.interpret, graph)
    return leaves(run(*arrays.values()))


def assert_agrees(line, module=np, jit=False):
    for ours, numpys in zip(found(line, module, jit), expected(line), strict=True):
        numpys = np.asarray(numpys)
        if numpys.dtype.kind != "f":
            assert_same(ours, numpys)
            continue
        assert (ours.dtype, ours.shape) == (numpys.dtype, numpys.shape)
        in_float32 = any(x.dtype == np.float32 for x in (numpys, *arrays_in(line).values()))
        largest = np.abs(numpys[np.isfinite(numpys)]).max(initial=0)
        np.testing.assert_allclose(ours, numpys, 0, (2e-6 if in_float32 else 1e-13) * largest)
