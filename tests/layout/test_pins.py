import numpy as np
import pytest

import refcomp as rc
from refcomp import layout

X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def graph():
    b = rc.Builder()
    x = b.input("x", (3, 4))
    y = b.negative(b.add(x, b.constant(X, "table"), name="hidden"), name="y")
    return b.build(y, y, x, names=["y", "again", "same"])


def test_on_a_plain_array():
    pinned = layout.pin(X, (1, 0))
    assert pinned.strides == (4, 12) and (pinned == X).all()
    assert not np.shares_memory(layout.pin(X, (0, 1)), X)
    assert layout.pin(np.float32(2), ()) == 2


@pytest.mark.parametrize("policy", layout.POLICIES)
def test_in_traced_code(policy):
    graph = rc.trace(lambda x: layout.pin(x + 1, [1, 0]), X)
    assert layout.infer(graph, policy)[graph.outputs[0]].order == (1, 0)


@pytest.mark.parametrize("policy", layout.POLICIES)
@pytest.mark.parametrize("name", ["hidden", "table", "y", "again", "same"])
def test_by_name(graph, policy, name):
    pinned = layout.insert_pins(graph, {name: (1, 0)})
    layouts = layout.infer(pinned, policy)
    assert (layouts[name].order, layouts[name].reason) == ((1, 0), "pinned")
    applied = layout.apply(pinned, layouts)
    rc.verify(applied)
    assert applied.output_names == graph.output_names
    np.testing.assert_array_equal(rc.interpret(applied, X), [-2 * X, -2 * X, X])


def test_two_names_for_one_value_take_two_orders(graph):
    pinned = layout.insert_pins(graph, {"y": (1, 0), "again": (0, 1)})
    layouts = layout.infer(pinned)
    assert [layouts[value].order for value in pinned.outputs] == [(1, 0), (0, 1), (0, 1)]


@pytest.mark.parametrize(
    ("pins", "message"),
    [
        ({"hiden": (1, 0)}, "Did you mean hidden"),
        ({"x": (1, 0)}, "cannot pin input x"),
        ({"y": (0, 1, 2)}, r"no order for y: float32\[3,4\]"),
        ({"y": "F"}, "tuple of axes"),
        (["y"], "must map names to orders"),
    ],
)
def test_bad_pins(graph, pins, message):
    with pytest.raises(rc.InputError, match=message):
        layout.insert_pins(graph, pins)
