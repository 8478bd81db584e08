import numpy as np
import pytest

import refcomp as rc
from refcomp import passes
from tests.support import assert_same, corners, normal


def optimised(fn, *inputs):
    graph = rc.trace(fn, *inputs)
    for step in passes.DEFAULT:
        rc.verify(graph := step(graph))
    return graph


@pytest.mark.parametrize(
    ("fn", "left"),
    [
        (lambda x: x * 1 / 1 - 0 + -0.0, []),
        (lambda x: x + 0, ["add"]),
        (lambda x: x - -0.0, ["subtract"]),
        (lambda x: x * 0, ["multiply"]),
        (lambda x: np.negative(-x), []),
        (lambda x: x / 4, ["multiply"]),
        (lambda x: x / 3, ["divide"]),
        (lambda x: x**2, ["multiply"]),
        (lambda x: x[None].T.T.reshape(-1), []),
        (lambda x: x[::-1], ["slice"]),
        (lambda x: x * np.ones((1, 1), "f"), ["multiply"]),
        (lambda x: x + np.exp(rc.asarray(np.float32(1))) * 2, ["add"]),
        (lambda x: (np.sqrt(x) + np.sqrt(x), x + 1)[0], ["sqrt", "add"]),
        (lambda x: x * 0.0 + x * -0.0, ["multiply", "multiply", "add"]),
    ],
)
def test_what_is_left_after_the_passes_means_the_same(fn, left):
    x = corners("float32")
    graph = optimised(fn, x)
    assert [node.op for node in graph.nodes] == left
    assert_same(rc.interpret(graph, x), rc.interpret(rc.trace(fn, x), x))


def test_a_merged_node_keeps_every_origin():
    def twice(x):
        a = np.exp(x)
        b = np.exp(x)
        return a + b

    merged = optimised(twice, normal(3)).nodes[0]
    assert merged.name == "a"
    assert [origin.split("  ")[1] for origin in merged.origins] == [
        "a = np.exp(x)",
        "b = np.exp(x)",
    ]


def test_a_large_broadcast_is_not_folded():
    assert [n.op for n in optimised(np.zeros_like, normal(100, 100)).nodes] == ["broadcast"]


def test_decomposition_leaves_only_primitives():
    graph = optimised(lambda x: rc.nn.gelu(rc.nn.layer_norm(x)).argmax(1), normal(3, 4))
    assert {rc.ir.lookup(node.op).family for node in graph.nodes} == {"elementwise", "reduce"}


def test_the_compiler_needs_none_of_the_optional_passes():
    x = normal(3, 4)
    graph = rc.trace(lambda x: (x + 1, rc.nn.relu(x * 1))[1], x)
    program = rc.compile(graph, passes=())
    assert [node.op for node in program.graph.nodes[0].attrs["body"].nodes] == [
        "multiply",
        "maximum",
    ]
    assert_same(program(x), np.maximum(x, 0))
    assert_same(rc.compile(program.graph)(x), rc.interpret(program.graph, x))
