"""`refcomp.numpy` is NumPy on plain arrays, and in a trace makes arrays that are traced."""

import copy
import pickle

import numpy
import pytest

import refcomp as rc
import refcomp.numpy as np
from tests.numpy_like.agreement import (
    arrays_in,
    as_function,
    assert_agrees,
    expected,
    found,
    leaves,
    lines,
)
from tests.support import assert_same, normal, run_python

MADE = """
x = np.zeros(5); np.add.at(x, i, 1); y = np.zeros((7, 5)); y[np.arange(7), i] = 1; x, y
np.divide(1, v, out=np.zeros(5), where=v > 0), np.exp(1j * np.arange(3)).real * t
x = np.random.default_rng(0).random(3); x += np.ones(3); x, np.arange(3).astype(complex).imag
[{0: 4, 1: 5}[j] for j in np.arange(2)], len(f"W{np.arange(2)[1]} {np.ones(2).sum():.2f}")
x = np.zeros((2, 3), order="F"); x.ravel()[0] = t; y = np.zeros((2, 3)); y.ravel()[0] = t; x, y
x = np.zeros_like(s.T); x.ravel()[0] = t; y = np.array(s.T, np.float32); y.ravel()[0] = t; x, y
x = np.array([s.T, s.T]); x.ravel()[1] = t; y = np.eye(2); y.ravel()[1] = t; x, y
np.ascontiguousarray(s)[0] = 1; np.ascontiguousarray(s.T)[1] = 2; np.asfortranarray(s.T)[2] = 3; s
out = np.zeros(5); out[1] = t; out[2:] += v[:3]; out
out = np.empty((2, 5), np.float32); out[0] = v; out[1] = -v; out
np.ones((2, 0)), np.zeros(()), np.ones(3, int)
np.zeros([2, 3], "uint8", "F"), np.zeros(2, dtype=bool)
np.full((2, 3), t), np.full(3, 2), np.full((2, 5), v, int)
np.full(2, 1.5, v.dtype), np.full((2, 2), [t, 1])
x = np.zeros_like([1, 2, 3]); y = np.ones_like(np.random.default_rng(0).random(3)); \
    x[0] = y[1] = k; x, y
np.zeros_like(v), np.ones_like(n, float, shape=2), np.full_like([1, 2], t * 9)
np.full_like(v, 2.5), np.zeros_like([t, t])
x = np.eye(3); x[0, 1] = t; x, np.eye(2, 4, 1, int), np.identity(2, bool), np.tri(3), \
    np.tri(2, 4, -1, dtype=np.int8)
np.array([t, t]), np.array([t, 1.0]), np.array([[t, 0], [k, 1]])
np.array([v, v], int), np.array((v[0], 2), np.float32)
x = np.array(v); x[0] = 9; y = np.asarray(v); y[1] = 8; z = np.copy(v); z[2] = 7; x, y, z, v
x = np.asarray(v, float); x[0] = 9; y = np.asanyarray(v, np.float32); y[1] = 8; x, y, v
x = np.array(t); x[...] = 2; y = np.asarray(t); y += 1; x, y, t
np.array(v, ndmin=3), np.array([]), np.asarray(3)
np.ascontiguousarray(m), np.ascontiguousarray(t), np.asfortranarray(m)
x = np.array([1.0, 2.0, 3.0]); x[1] = t; x, np.array([5, 6, 7, 8, 9])[i], np.asarray(range(5))[i]
np.arange(10, 20)[i], np.linspace(0, 1, 5)[i], np.eye(5)[i]
np.arange(0, 1, 0.25, dtype=np.float32), np.hanning(5)[i]
np.take(np.random.default_rng(0).random((5, 2)), i, axis=0), np.take([4, 5, 6, 7, 8], i)
np.take(v, [k, 0])
x, y = np.meshgrid([1.0, 2.0], [3.0, 4.0]); x[0] = t; z = np.tile([0.0], 3); z[1] = t; x, y, z
x = np.mgrid[0:2, 0:1:3j]; x[0] = t; \
    x, np.ogrid[:2, :3], np.indices((2, 5))[1, 0][i], np.diag([1, 2, 3])[k]
np.r_[0, v, t, 1:3], np.r_[0.5, v], np.c_[v, v], np.c_[m, np.ones(7)], np.r_[1:4][k]
np.fromiter((x * 2 for x in v), float), np.fromiter(range(3), int)[k]
np.fromfunction(lambda p: p * t, (3,))
np.mean([t, v[0]]), np.max([v, -v], axis=0), np.sqrt([t, t])
np.linalg.norm([t, 1]), np.maximum.reduce([v, -v, v * 0])
np.dot([t, 1], [2, t]), np.sort([t, -t]), np.diag([t, 1])
np.concatenate([v, [t, t]]), np.vstack([v, [t] * 5])
np.float32(k), np.int64(t * 9), np.float64(v), np.bool_(t)
np.uint8(i), np.double([t, t]), np.intp(k) + n, np.float32(2) * n
x = np.float64(t); y = x; y += 1; x, y
isinstance(np.zeros(2).sum(), np.float64), np.isscalar(t)
np.isscalar(v), np.zeros(2).dtype == np.float64
x = np.arange(4); sum(v[j] for j in x), v[: x[2]], np.zeros(x[1:3]), \
    v * 2 if x.sum() > 5 else v, [1, 2, 3][x[1]]
np.linalg.inv(np.eye(2) * 2) * t, np.unique(np.array([2, 1, 2]))
v[np.arange(5) % 2 == 0], np.fft.fft(np.ones(2)).real
np.abs(np.zeros(2, complex) + 1j), np.char.str_len(np.array(["ab"]))
np.full(2, "a").size, np.ones(2, object).size
np.percentile(v, np.array([25, 75])), np.histogram(v, np.linspace(-2, 2, 5))
np.delete(v, np.arange(2))
v.reshape(np.array([1, 5])), a.transpose(np.argsort(np.array([2, 0, 1])))
np.split(v, np.cumsum(np.array([1, 2])))
np.repeat(v, np.arange(5)), np.roll(v, np.arange(3)[2])
np.pad(v, np.array([1, 2])), np.tile(v, np.array([2, 1]))
"""


@pytest.mark.parametrize("line", lines(MADE))
def test_changing_the_import_is_enough(line):
    assert_agrees(line, np)
    plain = leaves(as_function(line, np)(arrays_in(line)))
    for ours, numpys in zip(plain, expected(line), strict=True):
        assert type(ours) is type(numpys)
        assert_same(ours, numpys)


def test_it_has_all_of_numpy_and_changes_none_of_it():
    ours = {name for name in numpy.__all__ if getattr(np, name) is not getattr(numpy, name)}
    assert {"zeros", "array", "float32"} <= ours
    assert not {"ndarray", "sum", "add", "random", "lib", "dtype", "floating", "complex64"} & ours
    assert all("refcomp" not in getattr(numpy, name).__module__ for name in ours - {"linalg"})
    assert (np.__version__, dir(np)) == (numpy.__version__, sorted(dir(numpy)))
    assert rc.numpy is np
    assert pickle.loads(pickle.dumps(np.zeros)) is np.zeros
    with pytest.raises(AttributeError, match="no_such_name"):
        np.no_such_name  # noqa: B018


def test_every_way_to_import_it(tmp_path):
    code = """
        from refcomp.numpy import *
        from refcomp.numpy.linalg import norm, LinAlgError
        from refcomp.numpy.lib.stride_tricks import sliding_window_view
        import refcomp.numpy.polynomial.chebyshev as chebyshev
        import refcomp.numpy.random
        import numpy, refcomp as rc

        assert norm is numpy.linalg.norm and chebyshev is numpy.polynomial.chebyshev
        assert rc.numpy.random is numpy.random and numpy.random.__spec__.name == "numpy.random"
        assert sliding_window_view is numpy.lib.stride_tricks.sliding_window_view
        try:
            import refcomp.numpy.no_such_module
        except ModuleNotFoundError as error:
            print(error)

        def fn(x):
            assert isinstance(x, ndarray)
            return array([float32(x[0]), norm(x)])

        print(rc.interpret(rc.trace(fn, ones(4)), full(4, 2.0)))
    """
    assert run_python(tmp_path, code).splitlines() == [
        "No module named 'refcomp.numpy.no_such_module'",
        "[2. 4.]",
    ]


@pytest.mark.parametrize("name", ["bool", "bool_", "uint8", "int32", "intp", "float32", "double"])
def test_a_scalar_type_still_serves_as_numpys(name):
    ours, real = getattr(np, name), getattr(numpy, name)
    x = numpy.ones(2, ours)
    assert type(ours(1)) is real
    assert type(ours()) is real
    assert type(x[0]) is numpy.dtype(ours).type is real
    assert x.dtype == ours == real == ours == x.dtype
    assert not (ours != real or real != ours or ours != x.dtype or x.dtype != ours)
    assert ours not in (np.int16, numpy.int16, float, "a", None)
    assert isinstance(x[0], ours)
    assert not isinstance(numpy.int16(1), ours)
    assert numpy.issubdtype(real, ours)
    assert numpy.issubdtype(ours, real)
    assert numpy.issubdtype(ours, np.floating) == numpy.issubdtype(real, numpy.floating)
    assert numpy.isdtype(ours, real)
    assert numpy.isdtype(x.dtype, ours)
    assert {ours: 1}[real] == {real: 1}[ours]
    assert pickle.loads(pickle.dumps(ours)) is copy.deepcopy(ours) is ours
    assert (repr(ours), ours.__name__) == (repr(real), real.__name__)
    assert numpy.result_type(ours, np.int8) == numpy.result_type(real, numpy.int8)
    for made in (x.view(ours), x.astype(ours), x.sum(dtype=ours), numpy.add(x, x, dtype=ours)):
        assert made.dtype.type is real
    assert numpy.dtype([("field", ours)]) == numpy.dtype([("field", real)])


def test_scalar_types_in_numpys_own_functions():
    assert np.finfo(np.float32).eps == numpy.finfo(numpy.float32).eps
    assert np.iinfo(np.int8).max == 127
    assert np.random.default_rng(0).random(2, np.float32).dtype == numpy.float32
    assert np.random.default_rng(0).integers(5, size=2, dtype=np.uint8).dtype == numpy.uint8

    class Metres(np.float64):
        pass

    assert type(Metres(2)) is Metres
    assert isinstance(Metres(2), np.float64)
    assert not isinstance(np.float64(2), Metres)


def test_isinstance_sees_what_a_traced_value_stands_for():
    def fn(x):
        kinds = np.ndarray, np.generic, np.floating, np.float32, np.float64
        assert [isinstance(x, kind) for kind in kinds] == [True, False, False, False, False]
        assert [isinstance(x[0], kind) for kind in kinds] == [False, True, True, True, False]
        return x

    fn(normal(3))
    rc.trace(fn, normal(3))


@pytest.mark.parametrize("make", [np.zeros, np.ones, np.empty, lambda shape: np.full(shape, 2)])
def test_a_filled_array_is_no_large_constant(make):
    graph = rc.trace(lambda x: make((2000, 2000)) + x + np.eye(2000) + np.tri(2000), normal())
    assert max(value.size for value in graph.constants) <= 2000


def test_the_jit_compiles_once_and_sees_a_dtype_change():
    settings, traces = {"dtype": np.float32}, []

    @rc.jit
    def fn(x):
        traces.append(np.zeros)
        return np.array([x[0], np.linalg.norm(x)], settings["dtype"])

    for dtype in (np.float32, np.float32, np.int32):
        settings["dtype"] = dtype
        assert_same(fn(numpy.array([3.0, 4.0])), numpy.array([3, 5], dtype))
    assert len(traces) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("np.arange(k)", "length of np.arange would depend on the data"),
        ("np.zeros((2, k))", "shape would depend on the data"),
        ("np.array([t, 1], complex)", "cannot make an array of complex128"),
        ("np.full(2, t, object)", "cannot make an array of object"),
    ],
)
def test_refusals(line, message):
    with pytest.raises(rc.TraceError, match=message):
        found(line, np)
