"""The functions that a model defines, and the branches of an If."""

import numpy as np
import onnx
import pytest

import refcomp as rc
from refcomp.backend import ENGINES, Backend
from refcomp.onnx import import_model
from tests.onnx.models import F, model


def with_functions(body, *functions, opset=20):
    found = model("(float[2] x) => (float[2] y)", body)
    header = f'<domain: "my", opset_import: ["" : {opset}, "my" : 1]>'
    found.functions.extend(onnx.parser.parse_function(f"{header} {text}") for text in functions)
    return found


TWICE = "Twice (a) => (b) { b = Add(a, a) }"
LEAKY = "Leaky <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"
OUTER = "Outer <s> (a) => (b) { b = my.Leaky<slope: float = @s>(a) }"
BOUNDED = "Bounded (a, low, high) => (b, c) { b = Clip(a, low, high) c = Neg(a) }"
SHADOWING = "Shadowing (y) => (x) { t = my.Twice(y) x = my.Twice(t) }"


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = my.Twice(x)", [-8, 6]),
        ("t = Neg(x) u = my.Shadowing(x) y = Add(t, u)", [-12, 9]),
        ("y = my.Leaky(x)", [-2, 3]),
        ("y = my.Outer<s = 0.25>(x)", [-1, 3]),
        ("y = my.Outer(x)", [-2, 3]),
        ("z = Constant<value_float = 0.0>() y = my.Bounded(x, z)", [0, 3]),
        ("z = Constant<value_float = 0.0>() b, c = my.Bounded(x, , z) y = Add(b, c)", [0, -3]),
    ],
)
def test_functions_are_inlined(engine, body, expected):
    found = with_functions(body, TWICE, LEAKY, OUTER, BOUNDED, SHADOWING)
    assert Backend.run_model(found, [F(-4, 3)], engine=engine).y.tolist() == expected


def test_a_function_has_its_own_opset():
    """Before opset 13, Softmax takes every axis from `axis` on as one row."""
    flat = "Flat (a) => (b) { c = Unsqueeze<axes=[0]>(a) b = Softmax<axis=0>(c) }"
    graph = import_model(with_functions("y = my.Flat(x)", flat, opset=11))
    assert rc.interpret(graph, F(1, 1)).tolist() == [[0.5, 0.5]]


def test_overloads_are_told_apart():
    found = with_functions("y = my.Twice(x)", TWICE, TWICE.replace("Add", "Mul"))
    found.functions[0].overload = found.graph.node[0].overload = "sum"
    assert rc.interpret(import_model(found), F(3, 4)).tolist() == [6, 8]


def chain(length, body):
    links = [f"F{n + 1} (a) => (b) {{ {body.replace('@', f'my.F{n}')} }}" for n in range(length)]
    return [*links, "F0 (a) => (b) { b = Neg(a) }"]


@pytest.mark.parametrize(
    ("body", "functions", "message"),
    [
        ("y = my.F(x)", ["F (a) => (b) { b = Det(a) }"], r"not supported at opset 20: Det \(1\)"),
        ("y = my.F(x)", ["F (a) => (b) { b = my.F(a) }"], "F calls itself"),
        ("y = my.F(x)", ["F (a) => (b) { b = Add(a, x) }"], "ONNX F y: ONNX Add y/b: the value x"),
        ("y = my.Twice(x, x)", [TWICE], "2 inputs, for 1 parameters"),
        ("y = my.Leaky<slop = 1.0>(x)", [LEAKY], "no attribute slop"),
        ("y = my.F30(x)", chain(30, "t = @(a) b = @(t)"), "limit of 1,000,000 nodes"),
        ("y = my.F999(x)", chain(999, "b = @(a)"), "limit of 32 deep"),
    ],
)
def test_bad_functions(body, functions, message):
    with pytest.raises(rc.RefcompError, match=message):
        import_model(with_functions(body, *functions))


SQUEEZE = model(
    "(float[A,B] x) => (float[] y) <float w = {10}, int64[1] one = {1}>",
    """s = Shape(x) n = Gather(s, one) c = Equal(n, one)
       y = If(c) <then_branch = t () => (float[] a) { z = Squeeze(x, one) a = Mul(z, w) },
                  else_branch = e () => (float[] b) <float v = {1}> { b = Add(x, v) }>""",
)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_if_on_a_shape_folds_away(engine):
    prepared = Backend.prepare(SQUEEZE, engine=engine)
    assert prepared.run([F([1], [2])]).y.tolist() == [10, 20]
    assert prepared.run([F([1, 2])]).y.tolist() == [[2, 3]]
    assert [node.op for node in import_model(SQUEEZE, {"x": (1, 2)}).nodes] == ["add"]


def test_an_if_on_data_needs_the_backend_and_only_the_branch_taken_must_be_supported():
    found = model(
        "(bool c, float[2] x) => (float[2] y)",
        """y = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) },
                      else_branch = e () => (float[2] b) { b = Det(x) }>""",
    )
    with pytest.raises(rc.Unsupported, match="condition depends on the data of the input c"):
        import_model(found)
    prepared = Backend.prepare(found, engine="interpreter")
    assert prepared.run([np.True_, F(1, 2)]).y.tolist() == [-1, -2]
    with pytest.raises(rc.Unsupported, match=r"ONNX If y: .*Det \(1\)"):
        prepared.run([np.False_, F(1, 2)])


@pytest.mark.extras
@pytest.mark.parametrize("shape", [(3, 1, 4), (3, 2, 4)])
def test_squeeze_as_pytorch_writes_it_with_dynamic_axes(tmp_path, shape):
    import torch

    module = type("Squeeze", (torch.nn.Module,), {"forward": lambda self, x: x.squeeze(1) * 2})()
    options = {"input_names": ["x"], "dynamic_axes": {"x": [0, 1]}, "dynamo": False}
    torch.onnx.export(module, (torch.ones(3, 1, 4),), path := tmp_path / "m.onnx", **options)
    assert "If" in [node.op_type for node in onnx.load(path).graph.node]
    x = torch.rand(shape)
    y = rc.compile(rc.load(path, {"x": shape}))(x.numpy())
    np.testing.assert_array_equal(y, module(x).numpy(), strict=True)
