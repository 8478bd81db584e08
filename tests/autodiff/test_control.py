"""Gradients through loops and branches, against the same code unrolled."""

import numpy as np
import pytest

import refcomp as rc
from tests.support import assert_close, normal

pytestmark = pytest.mark.filterwarnings("error::refcomp.TraceWarning")
W, XS = normal(3, 3, dtype=float) / 2, normal(5, 3, dtype=float)


def unrolled(step, carry, xs):
    ys = []
    for x in xs:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, np.stack(ys)


def chosen(predicate, if_true, if_false, *operands):
    return np.where(predicate, if_true(*operands), if_false(*operands))


def rnn(scan, cond):
    def loss(w, xs):
        def step(state, x):
            h, late, count, fixed = state
            h = cond(x[0] > 0, lambda h: np.tanh(h @ w + x), lambda h: h * fixed, h)
            return (h, late * 0.5 + np.sin(h), count + 1, fixed), late * count

        (h, *_), ys = scan(step, (np.ones(3), np.zeros(3), 0, w[0]), xs)
        return h.sum() + (ys**2).sum()

    return loss


def nested(scan, cond):
    def loss(w, xs):
        def outer(h, x):
            return scan(lambda h, row: (np.tanh(h * row + x), h), h, w)[0], h

        return scan(outer, xs[0], xs)[0].prod()

    return loss


@pytest.mark.parametrize("model", [rnn, nested])
def test_first_and_second_derivatives(model):
    def first(loss):
        return rc.grad(loss, (0, 1))

    def second(loss):
        return first(lambda w, xs: sum((g**2).sum() for g in first(loss)(w, xs)))

    looped, straight = model(rc.scan, rc.cond), model(unrolled, chosen)
    for order, run in ((first, rc.jit), (first, lambda f: f), (second, lambda f: f)):
        for found, expected in zip(run(order(looped))(W, XS), order(straight)(W, XS), strict=True):
            assert_close(found, expected, 1e-11)


def test_a_scan_runs_once_forwards_and_once_backwards():
    graph = rc.trace(rc.value_and_grad(rnn(rc.scan, rc.cond)), W, XS)
    assert [node.op for node in graph.nodes].count("control.scan") == 2
    assert rc.parse(str(graph)) == graph


def test_no_trips():
    def loss(h, xs):
        return rc.scan(lambda h, x: (h * x, None), h, xs)[0].sum()

    assert rc.grad(loss)(XS[0], XS[:0]).tolist() == [1, 1, 1]


def test_what_is_not_used_sends_back_no_nan():
    assert rc.grad(lambda x: rc.cond(x > 0, np.sqrt, lambda x: 3 * x, x))(-1.0) == 3

    def loss(x):
        return rc.scan(lambda c, _: ((c[0] * x, np.sqrt(c[0] * 0)), None), (x, x), length=2)[0][0]

    assert rc.grad(loss)(2.0) == 12


def test_a_while_loop_is_refused_only_if_a_gradient_flows_through_it():
    def doubled(x):
        return rc.while_loop(lambda x: x < 10, lambda x: 2 * x, x)

    def counted(x):
        return rc.while_loop(lambda c: c[0] < 10, lambda c: (2 * c[0], c[1] + 1.0), (x, 0.0))[1]

    with pytest.raises(rc.Unsupported, match=r"test_control.py.*while_loop.*rc.scan"):
        rc.grad(doubled)(3.0)
    assert rc.grad(lambda x, y: x * doubled(y))(1.0, np.float64(3)) == 12
    assert rc.grad(lambda x: x * np.floor(doubled(x)))(3.0) == 12
    assert rc.grad(lambda x: x * counted(x))(3.0) == 2
    assert rc.grad(lambda x: (x, doubled(x)), has_aux=True)(3.0) == (1, 12)
