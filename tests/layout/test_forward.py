import numpy as np
import pytest

import refcomp as rc
from refcomp import layout

FORWARD = ("first", "innermost", "forward")
NHWC, NCHW = (0, 2, 3, 1), (0, 1, 2, 3)


def result(policy, build, *inputs):
    """The result's order and the number of copies, for inputs given as (shape, order)."""
    b = rc.Builder()
    y = build(b, *(b.input("x", shape, order=order) for shape, order in inputs))
    layouts = layout.infer(b.build(y), policy)
    return layouts[y].order, len(layouts.copies)


def test_stride_orders():
    assert layout.to_stride_order(NHWC) == (3, 0, 2, 1)
    assert layout.from_stride_order([3, 0, 2, 1]) == NHWC
    assert layout.to_stride_order((0, 1, 2)) == (2, 1, 0)
    assert layout.to_stride_order(()) == ()
    for bad in [(0, 0), (1, 2), "01", 3, (0.0, 1.0)]:
        with pytest.raises(rc.InputError):
            layout.to_stride_order(bad)


@pytest.mark.parametrize("policy", FORWARD)
@pytest.mark.parametrize(
    ("build", "order", "copies"),
    [
        (lambda b, x: b.exp(x), NHWC, 0),
        (lambda b, x: b.softmax(x, axis=1), NHWC, 0),
        (lambda b, x: b.add(np.ones((2, 6, 4, 5), "f"), x), NHWC, 0),
        (lambda b, x: b.add(b.broadcast(np.float32(1), shape=x.shape), x), NHWC, 0),
        (lambda b, x: b.broadcast(x, shape=(7, 3, 2, 6, 4, 5)), (0, 1, 2, 4, 5, 3), 0),
        (lambda b, x: b.reshape(x, shape=(2, 1, 6, 4, 1, 5)), (1, 4, 0, 3, 5, 2), 0),
        (lambda b, x: b.sum(x, axes=(2,)), (0, 2, 1), 0),
        (lambda b, x: b.mean(x, axes=(0,)), (1, 2, 0), 0),
        (lambda b, x: b.sum(x, axes=(2,), keepdims=True), NHWC, 0),
        (lambda b, x: b.transpose(x, perm=NHWC), NCHW, 0),
        (lambda b, x: b.transpose(x, perm=(1, 0, 2, 3)), (1, 2, 3, 0), 0),
        (lambda b, x: b.reshape(x, shape=(2, 6, 20)), (0, 2, 1), 0),
        (lambda b, x: b.reshape(x, shape=(2, 6, 10, 2)), NHWC, 0),
        (lambda b, x: b.reshape(x, shape=(2, 2, 3, 4, 5)), (0, 3, 4, 1, 2), 0),
        (lambda b, x: b.reshape(x, shape=(2, 24, 5)), (0, 1, 2), 1),
        (lambda b, x: b.reshape(x, shape=(2, 120)), (0, 1), 1),
        (lambda b, x: b.take(x, np.zeros((2, 2), int), axis=1), (0, 3, 4, 1, 2), 0),
        (lambda b, x: b.pad(x, 0.0, padding=[(1, 1)] * 4), NHWC, 0),
    ],
)
def test_shared_rules(policy, build, order, copies):
    assert result(policy, build, ((2, 6, 4, 5), NHWC)) == (order, copies)


@pytest.mark.parametrize(
    ("left", "right", "winners"),
    [
        (((2, 3, 4, 5), NHWC), ((2, 3, 4, 5), NCHW), "LLL"),
        (((1, 3, 1, 1), NCHW), ((2, 3, 4, 5), NHWC), "LRR"),
        (((1, 3, 1, 1), NHWC), ((2, 3, 4, 5), NCHW), "LLR"),
        (((2, 3, 4, 1), NCHW), ((1, 3, 1, 5), NHWC), "LRL"),
        (((1, 3, 1, 1), NCHW), ((2, 1, 4, 1), (0, 2, 1, 3)), "LLR"),
    ],
)
def test_who_wins(left, right, winners):
    for policy, winner in zip(FORWARD, winners, strict=True):
        order = (left if winner == "L" else right)[1]
        assert result(policy, add, left, right) == (order, 0)


def add(b, x, y):
    return b.add(x, y)


def test_a_shorter_operand_gains_outermost_axes():
    inputs = ((4, 5), (1, 0)), ((2, 3, 4, 5), NHWC)
    assert result("first", add, *inputs) == ((0, 1, 3, 2), 0)
    assert result("forward", add, *inputs) == (NHWC, 0)


@pytest.mark.parametrize("policy", FORWARD)
def test_size_one_axes_never_part_neighbours(policy):
    assert result(policy, lambda b, x: b.reshape(x, shape=(1, 12)), ((1, 3, 4), (1, 0, 2)))[1] == 0


def test_none_copies_for_a_transpose_but_leaves_inputs_alone():
    assert result("none", lambda b, x: b.transpose(x, perm=(1, 0)), ((3, 4), (0, 1))) == ((0, 1), 1)
    assert result("none", lambda b, x: b.exp(x), ((3, 4), (1, 0))) == ((0, 1), 0)
    assert result("none", lambda b, x: x, ((3, 4), (1, 0))) == ((1, 0), 0)
