import dataclasses
import pickle

import numpy as np
import pytest

import refcomp as rc


def small():
    b = rc.Builder()
    x = b.input("x", (2, 3))
    return b.build(b.sum(b.exp(b.multiply(x, 2.0, name="twice")), axes=-1))


def test_the_builder_makes_a_graph_that_runs():
    graph = small()
    rc.verify(graph)
    assert rc.interpret(graph, {"x": np.zeros((2, 3), "f")}).tolist() == [3, 3]
    assert graph.nodes[0].origins[0].startswith("test_graph.py:")
    assert pickle.loads(pickle.dumps(graph)) == graph


def test_nothing_can_be_changed():
    graph = small()
    with pytest.raises(dataclasses.FrozenInstanceError):
        graph.nodes[0].op = "add"
    with pytest.raises(TypeError, match="immutable"):
        graph.nodes[-1].attrs["axes"] = (0,)
    with pytest.raises(ValueError, match="read-only"):
        graph.constants[0].data[...] = 1


def test_the_builder_refuses_at_once():
    b = rc.Builder()
    x, n = b.input("x", (2,)), b.input("n", (2,), "int32")
    for build, message in [
        (lambda: b.add(x, n), "insert a cast"),
        (lambda: b.exp(n), "takes float operands"),
        (lambda: b.op("exq", x), "Did you mean exp"),
        (lambda: b.sum(x, axes=3), "no axis 3"),
        (lambda: b.sum(x, axis=0), "unexpected keyword"),
        (lambda: b.exp(small().inputs[0]), "another graph"),
    ]:
        with pytest.raises(rc.GraphError, match=message):
            build()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda nodes: nodes[::-1], "not yet defined"),
        (lambda nodes: nodes[:-1], "output sum is not defined"),
        (lambda nodes: nodes[:1] + nodes, "defined twice"),
        (lambda nodes: (dataclasses.replace(nodes[0], op="less"), *nodes[1:]), "less gives bool"),
    ],
)
def test_the_verifier_names_the_pass_that_breaks_a_graph(damage, message):
    def careless(graph):
        return dataclasses.replace(graph, nodes=damage(graph.nodes))

    with pytest.raises(rc.GraphError, match=f"pass careless broke the graph.*{message}"):
        rc.compile(small(), passes=[careless])


def test_rewrite_keeps_names_and_origins():
    def doubling_is_adding(b, node):
        return b.add(node.operands[0], node.operands[0]) if node.op == "multiply" else None

    before = small()
    after = rc.rewrite(before, doubling_is_adding)
    assert (after.nodes[0].name, after.nodes[0].op) == ("twice", "add")
    assert after.nodes[0].origins == before.nodes[0].origins
    with pytest.raises(rc.GraphError, match=r"replacement for twice.* must be a"):
        rc.rewrite(before, lambda b, node: b.constant(1.0))
