"""One import serves every length. The judge is the same model, imported at that fixed length."""

import numpy as np
import onnx
import pytest

import refcomp as rc
from tests.lengths.test_every_length import assert_agree, inputs_at, outcome
from tests.onnx.models import model

n, b = rc.Dim("n", max=40), rc.Dim("b", max=3)
NUMBERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "minus": -1, "far": 2**63 - 1}


def built(shape, body, **weights):
    """From `x` to `y`. `one` is the vector [1], `one_` is the scalar, and `n` is x's last size."""
    body = f"n = Shape<start = -1>(x) n_ = Squeeze(n) {body}"
    found = model(f"(float[{','.join('?' * len(shape))}] x) => (float[] y)", body)
    rng = np.random.default_rng(0)
    arrays = {name: np.array([number]) for name, number in NUMBERS.items()}
    arrays |= {f"{name}_": np.array(number) for name, number in NUMBERS.items()}
    for name, given in weights.items():
        arrays[name] = rng.standard_normal(given, "f4") if isinstance(given, tuple) else given
    found.graph.initializer.extend(onnx.numpy_helper.from_array(a, k) for k, a in arrays.items())
    return found, shape


def case(shape, body, least=0, **weights):
    """`least` is the shortest `n` that the graph takes."""
    return *built(shape, body, **weights), least


CASES = {
    "merging": case(
        (b, 6, n),
        "m = Mul(n, two) s = Concat<axis = 0>(zero, three, m) y = Reshape(x, s)",
        least=1,  # a 0 in a fixed shape means something else
    ),
    "inferred": case((b, 6, n), "s = Concat<axis = 0>(minus, n) y = Reshape(x, s)", least=1),
    "length as data": case((b, n), "f = Cast<to = 1>(n) r = Sqrt(f) y = Div(x, r)"),
    "causal mask": case(
        (n,),
        "s = Concat<axis = 0>(n, n) z = ConstantOfShape(s) e = Add(z, x) y = Trilu<upper = 0>(e)",
    ),
    "expand, as PyTorch writes it": case(
        (n,),
        "s = Concat<axis = 0>(n, minus) k = Equal(s, minus) t = Where(k, one, s) y = Expand(x, t)",
    ),
    "positions": case(
        (b, n), "r = Range(zero_, n_, one_) p = Gather(table, r) y = Add(x, p)", table=(40,)
    ),
    "countdown": case((n,), "r = Range(n_, zero_, minus_) f = Cast<to = 1>(r) y = Mul(x, f)"),
    "rows of a table": case((n,), "p = Slice(table, zero, n) y = Add(x, p)", table=(64,)),
    "clamped window": case((n,), "y = Slice(x, one, three)", least=1),
    "last": case((n,), "y = Slice(x, minus, far)", least=1),
    "every other": case((n,), "y = Slice(x, zero, far, zero, two)"),
    "second half": case((n,), "h = Div(n, two) y = Slice(x, h, far)"),
    "split": case((2 * n,), "p, q = Split<num_outputs = 2>(x) y = Sub(p, q)"),
    "tile": case((b, n), "r = Concat<axis = 0>(one, two) y = Tile(x, r)"),
    "pad": case((n,), "p = Concat<axis = 0>(two, one) y = Pad(x, p)"),
    "crop": case((n,), "p = Concat<axis = 0>(minus, two) y = Pad(x, p)", least=1),
    "max": case((b, n), "y = ReduceMax(x, one)", least=1),
    "top k": case((b, n), "y, i = TopK(x, three)", least=3),
    "if": case(
        (n,),
        "long = Greater(n_, three_) y = If<then_branch = t () => (float[] p) { p = Neg(x) }, "
        "else_branch = e () => (float[] q) { q = Abs(x) }>(long)",
    ),
    "loop": case(
        (n,),
        "y = Loop<body = step (int64 i, bool go) => (bool on, float v) { on = Identity(go) "
        'v = Gather(x, i) }>(n_, "")',
    ),
    "average pool": case(
        (b, 2, n), "y = AveragePool<kernel_shape = [3], pads = [1, 1], strides = [2]>(x)", least=1
    ),
    "transposed convolution": case(
        (b, 2, n), "y = ConvTranspose<strides = [2], pads = [1, 1]>(x, w)", least=1, w=(2, 3, 4)
    ),
    "resize": case(
        (n, 1, 3),
        "s = Shape<end = 2>(x) t = Concat<axis = 0>(s, two) "
        'y = Resize<mode = "linear">(x, "", "", t)',
    ),
    "lstm": case(
        (n, b, 3),
        'y = LSTM<hidden_size = 2, direction = "bidirectional">(x, w, r)',
        w=(2, 8, 3),
        r=(2, 8, 2),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_means_what_the_model_means_at_each_length(name):
    found, shape, least = CASES[name]
    graph = rc.load(found, {"x": shape})
    for length in (0, 1, 2, 3, 4, 7, 40):
        (x,) = inputs_at(graph, {"n": length, "b": 1 + length % 3})
        if length >= least:
            expected = rc.interpret(rc.load(found, {"x": x.shape}), x)
            assert_agree([rc.interpret(graph, x)], [expected])


@pytest.mark.parametrize("name", ["last", "crop", "max", "top k"])
def test_a_call_that_is_too_short_is_refused(name):
    found, shape, least = CASES[name]
    graph = rc.load(found, {"x": shape})
    with pytest.raises(rc.InputError, match=rf"n = {least - 1}, .*\(ONNX \w+ y\)"):
        rc.interpret(graph, *inputs_at(graph, {"n": least - 1, "b": 2}))


@pytest.mark.parametrize("name", ["causal mask", "positions", "second half"])
def test_the_jit_agrees(name):
    found, shape, _ = CASES[name]
    program = rc.compile(graph := rc.load(found, {"x": shape}))
    for length in (40, 0, 17, 1):
        inputs = inputs_at(graph, {"n": length, "b": 2})
        assert_agree(outcome(program, inputs), [rc.interpret(graph, *inputs)])


def test_shape_arithmetic_leaves_no_nodes():
    found, shape, _ = CASES["merging"]
    graph = rc.load(found, {"x": shape})
    assert [(node.op, node.result.shape) for node in graph.nodes] == [("reshape", (b, 3, 2 * n))]


def test_a_table_shorter_than_the_capacity_limits_the_length():
    found, shape = built((n,), "p = Slice(table, zero, n) y = Add(x, p)", table=(10,))
    graph = rc.load(found, {"x": shape})
    assert rc.interpret(graph, np.ones(10, "f4")).shape == (10,)
    with pytest.raises(rc.InputError, match=r"with n = 11, .*ONNX Slice p"):
        rc.interpret(graph, np.ones(11, "f4"))


def test_one_shape_sets_the_symbols_of_other_inputs():
    found = model(
        "(float[past] x, float[total] mask) => (float[] y)", "y = Concat<axis=0>(x, mask)"
    )
    found.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "past + 1"
    assert rc.load(found, {"x": (n,)}).outputs[0].shape == (2 * n + 1,)


@pytest.mark.parametrize(
    ("shape", "body", "message"),
    [
        ((n,), "y = Squeeze(x)", "Squeeze y: .*dynamic"),
        ((n,), "s = Concat<axis = 0>(minus, two) y = Reshape(x, s)", "Reshape y: .*not a multiple"),
        ((n,), "y = Add(x, table)", r"Add y: .*\(n,\) and \(5,\)"),
        ((n,), 'y = Resize(x, "", "", three)', "Resize y: an axis that is resized .* n is dynamic"),
        (
            (n,),
            "f = Cast<to = 1>(n) r = Sqrt(f) s = Cast<to = 7>(r) y = ConstantOfShape(s)",
            r"ConstantOfShape y: its shape depends on .*\bn\b",
        ),
    ],
)
def test_what_cannot_stay_dynamic_is_refused_at_its_node(shape, body, message):
    found, shape = built(shape, body, table=(5,))
    with pytest.raises(rc.FormatError, match=f"ONNX {message}.*\n.*needs n to be fixed"):
        rc.load(found, {"x": shape})
