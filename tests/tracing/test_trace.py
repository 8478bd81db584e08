import math

import numpy as np
import pytest

import refcomp as rc
from tests.support import assert_close, normal

W = normal(5, 3)


def test_nodes_carry_the_users_names_and_lines():
    def layer(x):
        hidden = x @ W
        return np.tanh(hidden)

    graph = rc.trace(layer, normal(2, 5))
    assert [(n.name, n.op) for n in graph.nodes] == [("hidden", "matmul"), ("tanh", "tanh")]
    assert graph.nodes[0].origins[0].startswith("test_trace.py:")
    assert graph.nodes[0].origins[0].endswith("hidden = x @ W")
    assert [value.name for value in (*graph.inputs, *graph.constants)] == ["x", "W"]


def test_tracing_optimises_nothing():
    graph = rc.trace(lambda x: (x + 1, x * 1, x * 1)[1], normal(3))
    assert [node.op for node in graph.nodes] == ["add", "multiply", "multiply"]


def test_closed_over_arrays_are_copied_as_they_are_at_each_use():
    w = np.ones(3)

    def fn(x):
        first = x + w
        w[:] = 5
        return first + w

    with pytest.warns(rc.TraceWarning, match="fn changes w"):
        graph = rc.trace(fn, np.zeros(3))
    w[:] = 100
    assert rc.interpret(graph, np.zeros(3)).tolist() == [6, 6, 6]


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda x: np.linalg.inv(x), "cannot trace np.linalg.inv"),
        (lambda x: np.i0(x), "cannot trace np.i0"),
        (lambda x: x.byteswap(), "cannot trace .byteswap"),
        (lambda x: np.gcd(x, x), "cannot trace np.gcd"),
        (lambda x: x if x.sum() > 0 else -x, "np.where"),
        (lambda x: W[x.argmax(0)], r"rc.asarray\(W\)\[ids\]"),
        (lambda x: W[x.argmax()], r"rc.asarray\(W\)\[ids\]"),
        (lambda x: math.sqrt(x.sum()), "np.sqrt for math.sqrt"),
        (lambda x: x[x > 0], "shape would depend on the data"),
        (lambda x: np.where(x > 0), "shape would depend on the data"),
        (lambda x: x + np.ones(4), "do not broadcast"),
        (lambda x: x @ W, "3 columns meet 5 rows"),
        (lambda x: x[3], "index 3 is out of range"),
        (lambda x: x[[0, 3]], "index 3 is out of bounds"),
        (lambda x: x.reshape(2, 2), "cannot reshape"),
        (lambda x: x.sum(axis=2), "axis 2"),
        (lambda x: x * 1j, "complex"),
        (lambda x: x[:0].max(), "empty axis"),
    ],
)
def test_a_refusal_shows_the_users_line(fn, message):
    with pytest.raises(rc.TraceError, match=message) as raised:
        rc.trace(fn, normal(3, 3))
    assert f"test_trace.py:{fn.__code__.co_firstlineno}  (lambda x:" in str(raised.value)


def test_a_tracer_cannot_outlive_its_trace():
    kept = []
    with pytest.warns(rc.TraceWarning, match=r"stores a traced array in kept\[0\]"):
        rc.trace(lambda x: kept.append(x) or x, normal(3))
    with pytest.raises(rc.TraceError, match="another trace"):
        rc.trace(lambda x: x + kept[0], normal(3))


def test_changing_an_argument_dict_is_refused():
    def fn(state):
        state["w"] = state["w"] + 1
        return state["w"]

    with pytest.raises(rc.TraceError, match="changes a dict"):
        rc.trace(fn, {"w": W})


def test_a_users_op_traces_saves_and_compiles(tmp_path):
    swish = rc.define_op("swish", lambda x, beta=1.0: x * rc.nn.sigmoid(beta * x))
    x = normal(4, 33)
    expected = x / (1 + np.exp(-2 * x))
    graph = rc.trace(lambda x: swish(x, beta=2.0), x)
    assert [(node.op, dict(node.attrs)) for node in graph.nodes] == [("swish", {"beta": 2.0})]
    rc.save(graph, tmp_path / "swish.rc")
    loaded = rc.load(tmp_path / "swish.rc")
    for found in (swish(x, beta=2.0), rc.interpret(loaded, x), rc.compile(loaded)(x)):
        assert_close(found, expected)


def test_a_users_op_may_have_a_reference_of_its_own():
    rough = rc.define_op("rough_exp", lambda x: 1 + x, reference=np.exp)
    graph = rc.trace(rough, x := np.ones(2))
    assert rc.interpret(graph, x)[0] == np.e
    assert rc.compile(graph)(x)[0] == 2


def test_a_built_in_op_cannot_be_redefined():
    with pytest.raises(rc.GraphError, match="built-in"):
        rc.define_op("add", lambda x: x)
