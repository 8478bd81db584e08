import numpy as np
import pytest

import refcomp as rc
from refcomp import layout
from refcomp.examples import pretrained
from tests.layout.exhaustive import optimum, small_graph

NHWC, BYTES = (0, 2, 3, 1), 8 * 8 * 4


def costs(graph):
    return [layout.infer(graph, policy).cost for policy in layout.POLICIES]


def test_the_majority_outvotes_the_first_operand():
    b = rc.Builder()
    x, y, z = b.input("x", (8, 8), order=(1, 0)), b.input("y", (8, 8)), b.input("z", (8, 8))
    graph = b.build(b.add(b.add(x, y), z))
    assert costs(graph) == [4 * BYTES, 8 * BYTES, 8 * BYTES, 8 * BYTES, 4 * BYTES]


def test_outer_axes_cost_little():
    b = rc.Builder()
    graph = b.build(b.exp(b.input("x", (2, 4, 8), order=(1, 0, 2))))
    assert costs(graph) == [BYTES // 4, 0, 0, 0, 0]


def test_a_pin_flows_backwards_and_constants_are_relaid():
    b = rc.Builder()
    table = b.constant(np.ones((8, 8), "f"), "table")
    outer = b.multiply(b.input("u", (8, 1)), b.input("v", (8,)), name="outer")
    graph = b.build(b.pin(b.add(outer, table), order=(1, 0)))
    layouts = layout.infer(graph)
    assert layouts["outer"].order == layouts["table"].order == (1, 0)
    assert "compile time" in layouts["table"].reason
    assert costs(graph) == [6 * BYTES] * 4 + [0]
    assert layout.apply(graph, layouts).order(table) == (1, 0)


def test_one_copy_serves_many_strided_readers():
    b = rc.Builder()
    x = b.input("x", (8, 8), order=(1, 0))
    sums = [b.add(x, b.input("y", (8, 8))) for _ in range(3)]
    graph = b.build(*(b.pin(value, order=(0, 1)) for value in sums))
    layouts = layout.infer(graph)
    [copy] = layouts.copies
    assert (copy.value, copy.order, copy.users) == ("x", (0, 1), ("add", "add_1", "add_2"))
    assert (layouts.cost, layouts.bytes_moved) == (6 * BYTES, BYTES)
    applied = layout.apply(graph, layouts)
    assert [node.op for node in applied.users[x]] == ["copy"]
    assert applied.nodes[0].origins == graph.nodes[0].origins


def test_attention_merges_its_heads_without_a_copy():
    b = rc.Builder()
    heads = b.matmul(b.input("p", (2, 4, 8, 8)), b.input("v", (2, 4, 8, 16)))
    graph = b.build(b.reshape(b.transpose(heads, perm=(0, 2, 1, 3)), shape=(2, 8, 64)))
    layouts = layout.infer(graph)
    assert (layouts[heads].order, layouts.copies, layouts.cost) == ((0, 2, 1, 3), (), 0)
    assert layout.infer(graph, "forward").bytes_moved == heads.type.nbytes


def test_a_split_vector_is_row_major_whatever_its_users_want():
    b = rc.Builder()
    square = b.reshape(b.input("x", (64,)), shape=(8, 8))
    layouts = layout.infer(b.build(b.pin(square, order=(1, 0))))
    assert (layouts[square].order, layouts.cost) == ((0, 1), 6 * BYTES)


def test_convolutions_go_channels_last():
    def block(x, w):
        y = rc.nn.relu(rc.nn.conv2d(x, w, padding=1))
        return rc.nn.max_pool2d(rc.nn.conv2d(y, w, padding=1) + y, 2)

    graph = rc.trace(block, np.ones((1, 16, 8, 8), "f"), np.ones((16, 16, 3, 3), "f"))
    layouts = layout.infer(graph)
    assert {layouts[node.result].order for node in graph.nodes} == {NHWC}


def test_distance_from_the_exhaustive_optimum():
    hits = 0
    for seed in range(60):
        graph = small_graph(seed)
        *others, found = costs(graph)
        least = optimum(graph)
        assert least <= found <= min(others), seed
        hits += found == least
    assert hits >= 57


def test_a_deep_graph_needs_no_recursion():
    b = rc.Builder()
    x = y = b.input("x", (4, 4), order=(1, 0))
    for _ in range(3000):
        y = b.add(y, x)
    graph = b.build(b.pin(y, order=(0, 1)))
    assert layout.infer(graph).cost == 6 * 64


@pytest.mark.extras
@pytest.mark.parametrize("order", [(0, 1, 2, 3), NHWC])
def test_resnet18(order):
    graph = rc.load(pretrained.resnet18_path(), {"image": (1, 3, 224, 224)}, {"image": order})
    layouts = layout.infer(graph)
    assert len(layouts.copies) <= 2
    assert {layouts[node.result].order for node in graph.nodes if node.op == "conv"} == {NHWC}


@pytest.mark.extras
def test_minilm():
    layouts = layout.infer(rc.load(pretrained.minilm_path(), {"input_ids": (1, 128)}))
    assert (layouts.copies, layouts.cost) == ((), 0)
