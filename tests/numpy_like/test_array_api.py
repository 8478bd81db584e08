"""A traced array's namespace covers the Array API standard, so libraries written for it trace."""

import numpy
import pytest

import refcomp as rc
import refcomp.numpy as np
from tests.numpy_like.agreement import assert_agrees, lines
from tests.support import assert_close, assert_same, normal

STANDARD = """
np.concat([m, m], axis=1), np.permute_dims(a, (2, 0, 1))
np.matrix_transpose(a), np.unstack(m, axis=1)
np.astype(v, np.int32), np.vecdot(m, v), np.cumulative_sum(m, axis=0, include_initial=True)
np.pow(v, 2), np.acos(v / 9), np.atan2(v, t)
np.asinh(v), np.bitwise_invert(i), np.bitwise_left_shift(i, 2)
np.take_along_axis(m, np.argsort(m, axis=1, stable=True), axis=1), np.take(m, i, axis=0)
np.clip(v, max=0)
np.linalg.vector_norm(m, axis=1, keepdims=True), np.linalg.matrix_norm(m), np.linalg.matmul(m, v)
np.zeros(2, dtype=v.dtype, device=v.device), np.asarray(v, device="cpu", copy=True)
v.to_device(v.device)
np.arange(3, device=v.device), np.eye(2, k=1, device="cpu")
np.full_like(v, 2, device="cpu"), np.linspace(0, t, 3, device="cpu")
np.isdtype(v.dtype, "real floating"), np.isdtype(i.dtype, (np.int64, "bool"))
np.result_type(v, np.float64) == np.float64
np.reshape(m, (5, 7), copy=True), np.expand_dims(v, axis=0)
np.squeeze(m[None], axis=0), np.flip(m, axis=0)
"""


@pytest.mark.parametrize("line", lines(STANDARD))
def test_the_standards_functions(line):
    assert_agrees(line, np)


def test_the_namespace():
    def fn(x):
        assert x.__array_namespace__() is x.__array_namespace__(api_version="2023.12") is np
        assert np.__array_api_version__ == numpy.__array_api_version__
        assert np.__array_namespace_info__().default_device() == x.device
        with pytest.raises(ValueError, match="1999"):
            x.__array_namespace__(api_version="1999.01")
        with pytest.raises((ValueError, rc.TraceError), match="gpu"):
            x.to_device("gpu")
        return x

    rc.trace(fn, normal(2))


def test_a_descending_sort_keeps_ties_in_order():
    def fn(x):
        return np.sort(x, descending=True), np.argsort(x, axis=None, descending=True)

    x = numpy.array([[1, 3, 1], [0, 3, 3]], numpy.uint8)
    for values, order in (fn(x), rc.interpret(rc.trace(fn, x), x)):
        assert_same(values, numpy.array([[3, 1, 1], [3, 3, 0]], numpy.uint8))
        assert_same(order, numpy.array([1, 4, 5, 0, 2, 3]))


@pytest.mark.extras
def test_array_api_compat():
    import array_api_compat

    def standardised(x):
        xp = array_api_compat.array_namespace(x)
        ones = xp.ones((x.shape[0], 1), dtype=x.dtype, device=array_api_compat.device(x))
        scaled = (x - xp.mean(x, axis=0)) / xp.linalg.vector_norm(x, axis=0)
        return xp.concat([ones, xp.sort(scaled, axis=1, descending=True)], axis=1)

    assert_close(rc.jit(standardised)(normal(6, 4)), standardised(normal(6, 4)))


@pytest.mark.extras
def test_einops():
    from einops.array_api import pack, rearrange, reduce, repeat, unpack

    def fn(images, token):
        patches = rearrange(images, "b (h p) (w q) c -> b (h w) (p q c)", p=2, q=2)
        tokens, shapes = pack([repeat(token, "d -> b d", b=len(images)), patches], "b * d")
        first, rest = unpack(tokens * 2, shapes, "b * d")
        return first, reduce(rest, "b n d -> b d", "mean"), reduce(images, "b h w c -> c", "max")

    arguments = normal(2, 4, 6, 3), normal(12)
    for ours, numpys in zip(rc.jit(fn)(*arguments), fn(*arguments), strict=True):
        assert_close(ours, numpys)
