"""A traced value that depends on no input gives Python its data."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.tracing import known
from tests.support import assert_same


@pytest.mark.parametrize(
    "expression",
    [
        "x * int(k[2]) + float(k.sum()) + k[1].item() + round(k[1] / 3, 2)",
        "x if k.sum() > 5 else -x",
        "x[: k[1]].sum() + sum(x[n] for n in range(k[2]))",
        "x.reshape(k[1], -1)",
        "x[k > 2]",
        "x[k[0]] + np.asarray(k) + k.tolist()",
        "np.arange(8.0)[k] * x",
        "x[np.nonzero(k > 1)] + x[np.where(k > 1)] + x[(k > 1).nonzero()]",
        "x[:2] @ np.linalg.inv(k.reshape(2, 2) * 1.0)",
        "np.gcd(k, 6) * x + np.unique(k // 2).sum()",
    ],
)
def test_python_gets_the_data(expression):
    def fn(x):
        return eval(expression, {"np": np, "x": x, "k": np.ones_like(x, int).cumsum()})

    x = np.arange(4.0)
    assert_same(rc.interpret(rc.trace(fn, x), x), fn(x))


def test_a_known_value_is_known_inside_a_loop():
    def fn(x):
        count = np.ones_like(x, int).sum()
        return rc.scan(lambda c, _: (c + len(range(count + 1)), None), x, length=2)[0]

    assert rc.interpret(rc.trace(fn, np.zeros(3)), np.zeros(3)).tolist() == [8, 8, 8]


def test_a_write_of_an_input_makes_it_unknown():
    def fn(x):
        y = np.zeros_like(x)
        y[0] = x[0]
        return float(y[0])

    with pytest.raises(rc.TraceError, match="no data"):
        rc.trace(fn, np.zeros(3))


def test_each_node_is_computed_once(monkeypatch):
    runs, evaluate = [], known.evaluate
    monkeypatch.setattr(known, "evaluate", lambda *args: runs.append(1) or evaluate(*args))

    def fn(x):
        n = np.zeros_like(x)
        while n < 100:
            n = n + 1
        return n

    assert len(rc.trace(fn, np.zeros(())).nodes) == len(runs) > 200
