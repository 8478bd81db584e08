"""Nests deeper than the 20 loops that Python can compile."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.codegen import coalesce
from tests.support import assert_same


def digits(*shape):
    return np.random.default_rng(0).integers(0, 10, shape, dtype=np.int8)


def test_a_sum_over_13_alternate_axes_of_26():
    x, axes = digits(*[2] * 26), tuple(range(0, 26, 2))
    # With the summed axes first and flat, NumPy takes a moment instead of seconds.
    right = x.transpose(*axes, *range(1, 26, 2)).reshape(1 << 13, *[2] * 13).sum(0)
    assert_same(rc.jit(lambda x: x.sum(axes))(x), right)


def test_coalesced_loops_of_unequal_extents(monkeypatch):
    monkeypatch.setattr(coalesce, "MOST_DEPTH", 4)
    x = digits(2, 3, 5, 4, 7, 3, 2)
    nest = rc.loops.lower(rc.trace(lambda x: x.sum((0, 2, 4, 6)), x))
    assert_same(rc.compile(nest)(x), x.sum((0, 2, 4, 6)))


def test_what_stays_too_deep_is_refused(monkeypatch):
    monkeypatch.setattr(coalesce, "MOST_DEPTH", 1)
    nest = rc.loops.lower(rc.trace(lambda x: x.sum(1), digits(3, 4)))
    with pytest.raises(rc.Unsupported, match="nests more than the 1 loops"):
        rc.compile(nest)
