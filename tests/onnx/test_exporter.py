import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest

import refcomp as rc
from refcomp.ir import OPS, TensorType
from refcomp.ir.types import DTYPES, NARROW_FLOATS, as_dtype
from refcomp.onnx import import_model, to_model
from refcomp.ops.elementwise import TRANSCENDENTAL

CASES = [
    (name, dtype)
    for name, op in OPS.items()
    for dtype in DTYPES
    if op.example and DTYPES[dtype].kind in op.kinds
]
ROUNDED = {*TRANSCENDENTAL, "power", "sum", "prod", "cumsum", "matmul", "conv", "sum_pool"}


def corners(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        finite = [0.0, -0.0, 1, -1, 0.1, 0.5, -0.5, 2.5, -7, 3, 1e-20, -1e-9, 30, -200, 1e30]
        return np.array([*finite, np.inf, -np.inf, np.nan], dtype)
    info = np.iinfo(dtype)
    chosen = [0, 1, 2, 3, 7, 8, 31, 32, 63, 64, -1, -2, -7, info.min, info.max, info.max // 2 + 2]
    return np.array([n for n in chosen if info.min <= n <= info.max], dtype)


def one_op(name, arrays, **attrs):
    b = rc.Builder()
    return b.build(b.op(name, *(b.input("x", x.shape, x.dtype) for x in arrays), **attrs))


def example_inputs(name, dtype, extreme):
    """The op's example on tame values, or on the corners of the dtype."""
    op, rng = OPS[name], np.random.default_rng(0)
    arrays = []
    for pattern in op.example:
        found = TensorType.parse(pattern.replace("T[", f"{dtype}["))
        if extreme and pattern.startswith("T"):
            data = rng.choice(corners(found.dtype), found.shape)
        elif found.dtype.kind == "f":
            data = rng.standard_normal(found.shape)
        else:
            data = rng.integers(
                *{"b": (0, 2), "u": (0, 5), "i": (-5, 5)}[found.dtype.kind], found.shape
            )
        arrays.append(np.asarray(data, found.dtype))
    if extreme and op.family == "elementwise" and len(arrays) <= 2 and not op.example_attrs:
        every = itertools.product(corners(DTYPES[dtype]), repeat=len(arrays))
        arrays = list(np.array(list(every), dtype).T.copy())
    if name == "power" and DTYPES[dtype].kind == "i":
        arrays[1] = np.maximum(arrays[1], 0)
    return arrays


def assert_same(name, got, expected, zero_signs=True):
    if expected.dtype.kind == "f" and (name in ROUNDED or OPS[name].family == "composite"):
        tolerance = 1e-5 if expected.dtype == np.float32 else 1e-13
        floor = 0 if OPS[name].family == "elementwise" else tolerance
        np.testing.assert_allclose(got, expected, tolerance, floor, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)
    if zero_signs and expected.dtype.kind == "f" and OPS[name].family == "elementwise":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(expected[zeros]))


def through_importer(graph, *arrays):
    model = to_model(graph)
    onnx.checker.check_model(model, full_check=True)
    return rc.interpret(import_model(model), *arrays)


def through_onnxruntime(graph, *arrays):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(to_model(graph).SerializeToString(), options)
    return session.run(None, {v.name: x for v, x in zip(graph.inputs, arrays, strict=True)})[0]


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_every_op_comes_back_with_its_meaning(name, dtype):
    for extreme in (False, True):
        arrays = example_inputs(name, dtype, extreme)
        graph = one_op(name, arrays, **OPS[name].example_attrs)
        assert_same(name, through_importer(graph, *arrays), rc.interpret(graph, *arrays))


# Valid ONNX, for which ONNX Runtime may have no float64 kernel.
NO_FLOAT64 = {"erf", "gelu", "tan", "sinh", "cosh", *(n for n in OPS if n.startswith("arc"))}


@pytest.mark.extras
@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_onnxruntime_agrees_on_every_op(name, dtype):
    from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

    arrays = example_inputs(name, dtype, extreme=False)
    graph = one_op(name, arrays, **OPS[name].example_attrs)
    try:
        got = through_onnxruntime(graph, *arrays)
    except NoKernel:
        assert dtype == "float64" and name in NO_FLOAT64
    else:
        assert_same(name, got, rc.interpret(graph, *arrays), zero_signs=False)


FLOAT_OPS = [name for name, dtype in CASES if dtype == "float32"]


def assert_narrow_op_survives(through, name, dtype):
    example = example_inputs(name, "float32", extreme=False)
    arrays = [x.astype(dtype) if x.dtype == np.float32 else x for x in example]
    graph = one_op(name, arrays, **OPS[name].example_attrs)
    got, expected = through(graph, *arrays), rc.interpret(graph, *arrays)
    assert got.dtype == expected.dtype, name
    last_place = float(ml_dtypes.finfo(dtype).eps)
    got, expected = got.astype(float), expected.astype(float)
    np.testing.assert_allclose(got, expected, last_place, 1e-6, err_msg=name)


@pytest.mark.parametrize("dtype", [*map(as_dtype, NARROW_FLOATS)], ids=str)
def test_every_narrow_op_comes_back_with_its_meaning(dtype):
    for name in FLOAT_OPS:
        assert_narrow_op_survives(through_importer, name, dtype)


@pytest.mark.extras
@pytest.mark.parametrize("name", FLOAT_OPS)
def test_onnxruntime_agrees_on_every_op_in_float16(name):
    assert_narrow_op_survives(through_onnxruntime, name, np.float16)


GUARDED = ("floor_divide", "remainder", "fmod", "left_shift", "right_shift", "argmax", "argmin")


@pytest.mark.extras
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        (name, dtype)
        for name, dtype in CASES
        if name in GUARDED or name.startswith(("max", "min")) or "float" not in dtype
    ],
)
def test_onnxruntime_keeps_numpys_meaning_in_the_corners(name, dtype):
    arrays = example_inputs(name, dtype, extreme=True)
    graph = one_op(name, arrays, **OPS[name].example_attrs)
    got, expected = through_onnxruntime(graph, *arrays), rc.interpret(graph, *arrays)
    assert_same(name, got, expected, zero_signs=False)


_WINDOW = {"stride": (1,), "dilation": (1,)}
AWKWARD = {
    "reversed": (lambda x: x[::-1, 2::-2], (4, 5)),
    "empty slice": (lambda x: x[0:3:-1], (4, 5)),
    "empty sum": (lambda x: x.sum(0) + x.prod(0), (0, 3)),
    "empty mean": (lambda x: x.mean(0), (0, 3)),
    "empty matmul": (lambda x: x @ x.T, (2, 0)),
    "empty pad": (lambda x: np.pad(x, 1, constant_values=3), (2, 0)),
    "empty join": (lambda x: np.concatenate([x[:0], x]), (2, 2)),
    "no axes reduced": (lambda x: x.sum(()) + x.max(()), (2, 2)),
    "scalar": (lambda x: x.T.reshape(1).reshape(()).sum() // 0.25, ()),
    "the input itself": (lambda x: x, (3,)),
    "a constant": (lambda x: np.arange(3), (3,)),
    "inner layer norm": (lambda x: rc.ops.call("layer_norm", x, axes=(0,)), (4, 3)),
    "only padding": (
        lambda x: rc.ops.call("max_pool", x, size=(2,), padding=((3, 0),), **_WINDOW),
        (1, 1, 3),
    ),
    "broadcast gather": (lambda x: np.take_along_axis(x, np.array([[0, -1]]), 1), (3, 4)),
}


@pytest.mark.parametrize(
    "through", [through_importer, pytest.param(through_onnxruntime, marks=pytest.mark.extras)]
)
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_shapes(case, through):
    function, shape = AWKWARD[case]
    x = np.asarray(np.random.default_rng(0).standard_normal(shape), np.float32)
    graph = rc.trace(function, x)
    np.testing.assert_allclose(through(graph, x), rc.interpret(graph, x), 1e-5, strict=True)


def test_kernels_and_users_ops_are_inlined(monkeypatch):
    monkeypatch.setitem(OPS, "scaled", None)  # so that it is removed again
    scaled = rc.define_op("scaled", lambda x, by: x * by)
    x = np.arange(3, dtype=np.float32)
    body = rc.trace(lambda x: scaled(x, by=2.0) + 1, x)
    graph = one_op("kernel", [x], body=body, reason="a test")
    np.testing.assert_array_equal(through_importer(graph, x), [1, 3, 5])


def test_repeated_and_clashing_outputs_get_their_own_names():
    b = rc.Builder()
    x = b.input("x", (2,))
    y = b.negative(x)
    model = to_model(b.build(y, y, x, names=["y", "y", "x"]))
    onnx.checker.check_model(model, full_check=True)
    assert [info.name for info in model.graph.output] == ["y", "y_1", "x_1"]


def test_what_cannot_be_said_is_refused():
    with pytest.raises(rc.Unsupported, match=r"cannot export .*5000 steps"):
        to_model(rc.trace(np.cumprod, np.ones(5000)))
