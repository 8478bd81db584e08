"""If, Loop and Scan, whose conditions and counts may be data."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.backend import Backend
from refcomp.ir.bodies import all_graphs, is_control
from refcomp.onnx import import_model
from tests.onnx.models import F, model

RUNNERS = [rc.interpret, lambda graph, *inputs: rc.compile(graph)(*inputs)]
CONSTANTS = (
    "<int64 three = {3}, int64 many = {100000}, int64[1] zero = {0}, int64[1] one = {1},"
    " float ten = {10}, bool yes = {1}, bool no = {0}>"
)


def control_ops(graph):
    nodes = [node for each in all_graphs(graph) for node in each.nodes if is_control(node)]
    return [node.op.removeprefix("control.") for node in nodes if "project" not in node.op]


def loop(arguments, body, inputs="float[2] x", stacks=False):
    """The body makes `again` and `b` from `i`, `c` and `a`. If it stacks, the row is `a`."""
    outputs, row = ("y, ys", ", float[] row") if stacks else ("y", "")
    return model(
        f"({inputs}) => (float[] {outputs.replace(',', ', float[]')}) {CONSTANTS}",
        f"""{outputs} = Loop({arguments}) <body = step (int64 i, bool c, float[] a)
            => (bool again, float[] b{row}) {{ {body} row = Identity(a) }}>""",
    )


DOUBLE = "b = Add(a, a) m = ReduceMax<keepdims=0>(b) again = Less(m, ten)"
GROW = "b = Concat<axis=0>(a, x) again = Identity(c)"


@pytest.mark.parametrize("run", RUNNERS)
def test_an_if_on_data_runs_only_the_chosen_branch(run):
    found = model(
        "(bool[1] c, float[2] x, int64 n) => (float[] y)",
        """y = If(c) <then_branch = t () => (float[] a) { a = Gather(x, n) },
                      else_branch = e () => (float[] b) { b = ReduceSum<keepdims=0>(x) }>""",
    )
    graph = import_model(found)
    assert run(graph, np.array([True]), F(3, 4), np.int64(1)) == 4
    assert run(graph, np.array([False]), F(3, 4), np.int64(9)) == 7


def test_branches_of_different_shapes_need_the_backend():
    found = model(
        "(bool c, float[2] x) => (float[] y)",
        """y = If(c) <then_branch = t () => (float[] a) { a = Neg(x) },
                      else_branch = e () => (float[] b) { b = Concat<axis=0>(x, x) }>""",
    )
    with pytest.raises(rc.Unsupported, match=r"float32\[2\] in one branch.*input c.*Backend"):
        import_model(found)
    assert Backend.run_model(found, [np.False_, F(1, 2)], engine="interpreter").y.shape == (4,)


@pytest.mark.parametrize("run", RUNNERS)
def test_the_data_may_decide_how_long_a_loop_runs(run):
    graph = import_model(loop("n, go, x", DOUBLE, "int64 n, bool go, float[2] x"))
    assert control_ops(graph) == ["while_loop"]
    for limit, go, expected in [(9, True, 16), (2, True, 8), (9, False, 2), (-1, True, 2)]:
        assert run(graph, np.int64(limit), np.bool_(go), F(1, 2))[1] == expected


def test_with_no_condition_given_the_bodys_is_ignored():
    assert rc.interpret(import_model(loop("three, , x", DOUBLE)), F(1, 20)).tolist() == [8, 160]


@pytest.mark.parametrize(("first", "rows"), [("yes", 100000), ("no", 0)])
def test_a_long_loop_stays_one_node(first, rows):
    body = "s = Shape(x) r = Reshape(a, s) b = Add(r, x) again = Identity(c)"
    graph = import_model(loop(f"many, {first}, x", body, stacks=True))
    assert control_ops(graph) == ["scan"] and graph.outputs[1].shape == (rows, 2)


def test_a_shape_in_a_body_may_come_from_an_input():
    body = "r = Reshape(x, s) t = ReduceSum<keepdims=0>(r, zero) b = Add(a, t) again = Identity(c)"
    found = loop("three, yes, x", body, "float[2] x, int64[2] s")
    prepared = Backend.prepare(found, engine="interpreter")
    assert prepared.run([F(1, 2), np.array([1, 2])]).y.tolist() == [4, 8]
    assert prepared.run([F(1, 2), np.array([2, 1])]).y.tolist() == [10, 11]


def test_a_loop_whose_shapes_change_is_unrolled():
    graph = import_model(loop("three, yes, x", GROW))
    assert not control_ops(graph) and rc.interpret(graph, F(1, 2)).tolist() == [1, 2] * 4


def test_a_scan_in_a_branch_in_a_loop():
    body = """s = Cast<to=9>(i) again = Identity(c) b = If(s) <
        then_branch = t () => (float[] sums) {
            total, sums = Scan(ten, a) <num_scan_inputs = 1, scan_input_directions = [1],
                body = add (float p, float q) => (float u, float v) { u = Add(p, q) v = Neg(u) }> },
        else_branch = e () => (float[] same) { same = Identity(a) }>"""
    graph = import_model(loop("three, yes, x", body))
    assert control_ops(graph) == ["while_loop", "cond", "scan"]
    for run in RUNNERS:  # (1, 2), then (-12, -13), and then (3, 15)
        assert run(graph, F(1, 2)).tolist() == [3, 15]


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (loop("many, yes, x", DOUBLE, stacks=True), "may stop early.*input x.*Backend"),
        (loop("n, yes, x", GROW, "int64 n, float[2] x"), r"float32\[2\] to float32\[4\].*input n"),
        (loop("many, yes, x", GROW), "limit of 1,000 trips"),
        (loop("three, yes", DOUBLE), "takes 3 inputs, and is given 2"),
        (loop("three, yes, x", "b = Det(a) again = Identity(c)"), r"Det \(1\)"),
    ],
)
def test_refusals(found, message):
    with pytest.raises(rc.RefcompError, match=message):
        import_model(found)


def test_an_endless_loop_on_constants_is_not_run_at_import():
    endless = """n = Loop(, yes, one) <body = step (int64 i, bool c, int64[] a)
        => (bool again, int64[] b) { again = Identity(c) b = Neg(a) }> y = Reshape(x, n)"""
    with pytest.raises(rc.Unsupported, match="shape is the result of a loop"):
        import_model(model(f"(float[1] x) => (float[] y) {CONSTANTS}", endless))


@pytest.mark.extras
@pytest.mark.filterwarnings("ignore")
def test_loops_and_branches_as_pytorch_writes_them(tmp_path):
    import torch

    class Halving(torch.nn.Module):
        def forward(self, x):
            while x.abs().max() > 1:
                x = x / 2 if x.sum() > 0 else x / -3
            return x

    module, x = torch.jit.script(Halving()), torch.tensor([5.0, -40.0])
    torch.onnx.export(module, (x,), path := tmp_path / "m.onnx", dynamo=False)
    graph = rc.load(path)
    assert control_ops(graph) == ["while_loop", "cond"]
    np.testing.assert_allclose(rc.compile(graph)(x.numpy()), module(x).numpy(), 1e-6)
