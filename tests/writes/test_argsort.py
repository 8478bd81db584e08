"""The one hand-written routine, against NumPy's stable sort."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.ir.types import DTYPES
from tests.support import assert_same, corners, normal


def argsort_graph(x, axis):
    b = rc.Builder()
    return b.build(b.op("array.argsort", b.input("x", x.shape, x.dtype), axis=axis))


@pytest.mark.parametrize("dtype", DTYPES)
def test_corner_values_and_ties(dtype):
    values = corners(dtype)
    if values.dtype.kind == "f":
        values = np.append(values, -values[0])
    x = np.random.default_rng(0).choice(values, (3, 101))
    assert_same(rc.compile(argsort_graph(x, 1))(x), np.argsort(x, 1, kind="stable"))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((0,), 0), ((3, 1), 1), ((2,), 0), ((8,), 0), ((17, 3), 0), ((9, 1025, 7), 1)],
)
def test_every_length_and_axis(shape, axis):
    x = normal(*shape).round(1)
    assert_same(rc.compile(argsort_graph(x, axis))(x), np.argsort(x, axis, kind="stable"))


def test_a_sort_can_be_scheduled_around_its_line_alone():
    x = normal(7, 10)
    nest = rc.loops.lower(argsort_graph(x, 1))
    split = nest.split("i", 3).parallel("i_outer").unroll("i_inner")
    assert_same(split.evaluate(x), np.argsort(x))
    assert_same(rc.compile(split)(x), np.argsort(x))
    for step in (
        lambda: nest.split("j", 2),
        lambda: nest.reorder("j", "i"),
        lambda: nest.vectorize("i"),
        lambda: nest.parallel("j"),
    ):
        with pytest.raises(rc.ScheduleError, match="sort"):
            step()
