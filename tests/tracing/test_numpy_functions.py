"""Ordinary NumPy code gives NumPy's answer, in NumPy's dtype, on both paths."""

import itertools

import numpy as np
import pytest

import refcomp as rc
from refcomp.ir.types import DTYPES
from tests.support import assert_close, assert_same, corners, normal

NAMES = {
    "a": normal(3, 4, 5),
    "m": normal(5, 7).T[::-1],  # 7 by 5, with unusual strides
    "v": normal(5),
    "s": normal(5, 5),
    "i": np.array([[0, -1, 2], [1, 1, -3]]),
    "n": np.arange(-6, 6, dtype=np.int8).reshape(3, 4) * 19,
}
EXPRESSIONS = """
a + v * 2 - 1 / (1 + a**2) + abs(-a) ** 0.5 + 2**a
(a > 0) & ~(v < 0.5) | (a == v) ^ np.logical_not(a)
n // 3 + n % -4 + (n << 1) + (n >> 2) + divmod(n, 5)[1]
n / 2 + n * 0.5 + np.float32(2) * n
np.square(a) + np.reciprocal(v) + np.fabs(a) + np.logaddexp(a, v) + np.fmax(a, v)
np.isnan(a / 0 * 0) & np.isinf(a / 0) & np.isfinite(a) & np.signbit(a)
np.clip(a, -0.5, v) + a.clip(min=0) + np.round(a, 1) + np.nan_to_num(a * np.nan)
np.where(a > 0, a, 0) + np.where(v > 0, 1, 2.5) + np.select([a > 1, a < -1], [v, a], 3)
n.astype(np.uint16) + np.astype(n, np.int64) + n.clip(-1000, 5)
a.sum() + a.sum(1).sum((0, -1)) + np.sum(a, axis=(), keepdims=True) + np.add.reduce(a)
n.sum(0) + n.prod(0) + (n > 0).sum(0) + n.sum(0, np.int8) + np.count_nonzero(n, 0)
a.mean((0, 2)) + a.var((0, 2), ddof=1) + np.std(a, (0, 2)) + n.mean(0) + n.var(0)
a.max(-1) - np.min(a, 2) + np.ptp(a, 2) + a.max(2, initial=1) + a.sum(2, where=a > 0)
a.argmax(1) + np.argmin(a, axis=1) + a.argmax() + m.argmin(keepdims=True)
(a > 1).any(0) | np.all(a > -1, axis=0)
a.cumsum(1) + np.cumsum(a).reshape(a.shape) + np.cumprod(a, 0) + np.add.accumulate(a)
np.cumsum(n, axis=-1) + np.diff(n, axis=0).sum()
np.linalg.norm(a, axis=-1) + np.linalg.norm(m) + np.average(a, -1, abs(v))
a @ m.T
a @ v + (v @ v) + v @ a.swapaxes(1, 2)
a[:, None] @ a.mT[None]
np.dot(a, a.mT)
m.dot(s) + np.dot(m, v)[:, None] + np.dot(2, m) + np.outer(m[:, 0], v) + np.inner(m, s)
np.tensordot(a, a, ((0, 2), (0, 2))) + np.vdot(v, v) + np.vecdot(a, v)[0]
n @ n.T
np.einsum("bij,kj->bki", a, m)
np.einsum("ii", s) + np.einsum("ii->i", s) + np.einsum("i,j,jk->k", v, v, s)
np.einsum("...j,...j->...", a, v) + np.einsum("bij->ib", a).T
np.einsum("bij,bkj,l", a, a, v)
a.reshape(-1, 6).T.reshape(5, 12) + a.flatten()[:12] + np.ravel(a)[-12:]
np.moveaxis(a, 0, -1) + a.transpose(1, 2, 0) + np.transpose(a, (-2, -1, 0))
np.expand_dims(v, (0, 2)).squeeze(0) + np.atleast_2d(v) + np.broadcast_to(v, (2, 1, 5))
a[1:, ::-2, 3:0:-1]
a[-1, ..., None, 2] + a[0, 0, 0] + a[:, 5:].sum() + np.flip(a, (0, 2))[0, :, :1]
a[i]
a[:, i]
a[i, :, i[0]]
a[1, :, i]
a[:, i, 2]
a[:, i, ..., i]
a[[0, 2], [1, 3]] + a[np.array([True, False, True]), 0]
np.take(a, i, -1) + a.take(i) + rc.asarray(np.arange(9.0))[i]
np.take_along_axis(m[:2], i, 1)
np.concatenate([a, a[:, :1], np.ones((3, 2, 5))], 1)
np.stack([v * k for k in range(11)], -1)
np.vstack([m, v]).sum(0) + np.hstack([v[:2], v[2:]]) + np.roll(v, 2) + np.append(v[1:], 1)
np.split(a, [1, 3], -1)[1] * np.array_split(a, 3, 2)[0] + np.split(a, 5, 2)[4]
np.pad(m, 2) + np.pad(m, 2, constant_values=((1, 2), (3, 4)))
np.pad(m, ((1, 2), (3, 0)), "reflect") + np.pad(m, ((1, 2), (3, 0)), mode="edge")
np.tile(v, (2, 2)) + np.repeat(v, 2) + v.repeat([1, 2, 3, 4, 0])
np.tril(s) + np.triu(s, 1) * 2 + np.diag(v) + np.diag(s) + np.trace(m, -1)
np.zeros_like(v) + np.ones_like(v, int) + np.full_like(v, 3) + sum(row for row in s) / len(s)
""".strip().splitlines()


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expression(expression):
    def fn(arrays):
        return eval(expression, {"np": np, "rc": rc, **arrays})

    with np.errstate(all="ignore"):
        expected = fn(NAMES)
    assert_close(rc.interpret(rc.trace(fn, NAMES), *NAMES.values()), expected)
    assert_close(rc.jit(fn)(NAMES), expected)


@pytest.mark.parametrize("ufunc", [np.add, np.divide, np.floor_divide, np.less, np.equal])
def test_promotion_follows_numpy(ufunc):
    for left, right in itertools.product(DTYPES, [*DTYPES, 1, -1, 300, 2.5, True, np.float32(2)]):
        x = corners(left)[:, None]
        y = corners(right) if isinstance(right, str) else right
        try:
            with np.errstate(all="ignore"):
                expected = ufunc(x, y)
        except OverflowError:
            with pytest.raises(rc.TraceError, match="out of bounds"):
                rc.trace(lambda x, y=y: ufunc(x, y), x)
        else:
            assert_same(rc.interpret(rc.trace(lambda x, y=y: ufunc(x, y), x), x), expected)


def test_random_index_keys_read_and_write_as_in_numpy():
    rng, x = np.random.default_rng(0), normal(4, 5, 6)
    entries = [0, -2, None, slice(None), slice(1, 3), slice(None, None, -2), slice(3, 1), [1, 0]]
    for _ in range(300):
        key = [entries[n] for n in rng.integers(0, len(entries), rng.integers(1, 4))]
        key.insert(rng.integers(0, len(key) + 1), ...)
        key = tuple(key)

        def fn(x, key=key):
            y = x.copy()
            y[key] = y[key] * 2 + 1
            return x[key], y

        for found, expected in zip(rc.interpret(rc.trace(fn, x), x), fn(x), strict=True):
            assert_same(found, expected)
