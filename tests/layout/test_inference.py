import numpy as np
import pytest

import refcomp as rc
from refcomp import layout
from refcomp.interpreter import evaluate, run
from refcomp.ir import OPS, lookup
from refcomp.ir.types import order_of
from refcomp.layout.orders import long_axes
from tests.layout.graphs import random_graph


def assert_views_move_no_memory(graph):
    """NumPy is the judge: a view of memory in the operand's order has the result's order."""
    for node in graph.nodes:
        source = node.operands[0]
        if lookup(node.op).family != "view" or source.data is not None:
            continue
        if source in graph.producers and graph.producers[source].operands[0].size == 1:
            continue  # one element, repeated, lies in every order at once
        stored = layout.pin(np.zeros(source.shape, source.dtype), graph.order(source))
        view = evaluate(node, [stored])
        assert np.shares_memory(view, stored), node.name
        moving = [n if stride else 1 for n, stride in zip(view.shape, view.strides, strict=True)]
        assert long_axes(moving, order_of(view)) == long_axes(moving, graph.order(node.result))


@pytest.mark.parametrize("seed", range(150))
def test_every_policy_on_a_random_graph(seed):
    graph, arrays = random_graph(seed, steps=10)
    text, expected, costs = str(graph), run(graph, arrays), []
    for policy in layout.POLICIES:
        layouts = layout.infer(graph, policy)
        applied = layout.apply(graph, layouts)
        rc.verify(applied)
        for found, wanted in zip(run(applied, arrays), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)
        assert [layouts[v].order for v in graph.inputs] == [order_of(a) for a in arrays]
        assert all(applied.order(v) == layouts[v].order and layouts[v].reason for v in graph.values)
        stored = [node for node in applied.nodes if node.op in ("pin", "copy")]
        assert all(applied.order(node.result) == node.attrs["order"] for node in stored)
        moving = [
            node.result.type.nbytes
            for node in stored
            if (x := node.operands[0]).data is None
            and long_axes(x.shape, applied.order(x)) != long_axes(x.shape, node.attrs["order"])
        ]
        assert sorted(moving) == sorted(copy.nbytes for copy in layouts.copies)
        assert all(node.operands[0].data is None for node in stored if node.op == "copy")
        assert_views_move_no_memory(applied)
        costs.append(layouts.cost)
    assert costs[-1] == min(costs)
    assert str(graph) == text


def test_the_random_inputs_are_as_awkward_as_promised():
    arrays = [array for seed in range(30) for array in random_graph(seed)[1]]
    strides = [s for a in arrays for s, n in zip(a.strides, a.shape, strict=True) if n > 1]
    assert min(strides) < 0 and 0 in strides and any(1 in array.shape for array in arrays)


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.example])
def test_every_op_has_a_layout(name):
    op, b = lookup(name), rc.Builder()
    types = [
        rc.TensorType.parse(t.replace("T", np.dtype(op.kinds[-1] + "4").name)) for t in op.example
    ]
    inputs = [b.input("x", t.shape, t.dtype, range(t.ndim)[::-1]) for t in types]
    graph = b.build(b.op(name, *inputs, **op.example_attrs))
    for policy in layout.POLICIES:
        layouts = layout.infer(graph, policy)
        assert sorted(layouts[graph.outputs[0]].order) == list(range(graph.outputs[0].ndim))
        rc.verify(layout.apply(graph, layouts))


@pytest.mark.parametrize("policy", layout.POLICIES)
@pytest.mark.parametrize("shape", [(0, 3, 2), (1, 1, 1), ()])
def test_empty_arrays_and_scalars_cost_nothing(policy, shape):
    b = rc.Builder()
    x = b.input("x", shape, order=range(len(shape))[::-1])
    flat = b.reshape(b.add(x, b.input("y", shape)), shape=(x.size,))
    layouts = layout.infer(b.build(b.reshape(flat, shape=shape), b.sum(x)), policy)
    assert (layouts.copies, layouts.cost) == ((), 0)


@pytest.fixture
def graph():
    b = rc.Builder()
    total = b.add(b.input("x", (2, 6)), b.input("y", (2, 6), order=(1, 0)), name="total")
    return b.build(b.reshape(total, shape=(2, 2, 3), name="cube"))


def test_the_table(graph):
    assert str(layout.infer(graph, "first")).splitlines() == [
        "value  order      reason",
        "x      (0, 1)     an input, as given",
        "y      (1, 0)     an input, as given",
        "total  (0, 1)     follows x, which comes first",
        "cube   (0, 1, 2)  the memory of total, with its axes regrouped",
        "copies: 0, bytes moved: 0, cost: 192",
    ]


def test_a_users_policy(graph):
    layouts = layout.infer(graph, lambda graph: layout.propagate(graph, lambda bids: bids[-1]))
    assert (layouts["total"].order, layouts["cube"].order) == ((1, 0), (1, 2, 0))


def test_a_policy_cannot_move_an_input(graph):
    layouts = layout.infer(graph, lambda g: {g.inputs[0]: layout.Layout((1, 0), "why not")})
    assert layouts["x"].order == (0, 1)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("fastest", "none, first, innermost, forward, cost"),
        (None, "unknown layout policy"),
        (lambda g: None, "must return a mapping"),
        (lambda g: {"total": layout.Layout((1, 0), "")}, "must return a mapping"),
        (lambda g: {g.outputs[0]: layout.Layout((1, 0), "")}, "no order for cube"),
        (lambda g: {g.outputs[0]: layout.Layout((1, 0, 2), "")}, "reshape of total"),
    ],
)
def test_bad_policies(graph, policy, message):
    with pytest.raises(rc.InputError, match=message):
        layout.infer(graph, policy)


def test_layouts_of_another_graph_are_refused(graph):
    with pytest.raises(rc.InputError, match="another graph"):
        layout.apply(random_graph(0)[0], layout.infer(graph))
