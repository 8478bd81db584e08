"""Every op in every dtype: NumPy against the interpreter, and the interpreter against the JIT."""

import math

import numpy as np
import pytest

import refcomp as rc
from refcomp.ir import OPS, TensorType
from refcomp.ir.types import DTYPES
from refcomp.ops.elementwise import TRANSCENDENTAL
from tests.support import assert_close, assert_same, corners


def cases(keep):
    ops = [op for op in OPS.values() if op.example and keep(op)]
    return [(op.name, name) for op in ops for name, t in DTYPES.items() if t.kind in op.kinds]


def is_ufunc(op):
    return op.family == "elementwise" and op.name not in ("where", "cast", "pin", "copy")


@pytest.mark.parametrize(("name", "dtype"), cases(is_ufunc))
def test_ufunc_on_every_pair_of_corner_values(name, dtype):
    values = corners(dtype)
    inputs = [np.repeat(values, len(values)), np.tile(values, len(values))][
        : len(OPS[name].example)
    ]
    if name == "power" and values.dtype.kind == "i":
        inputs[1] = np.maximum(inputs[1], 0)
    with np.errstate(all="ignore"):
        if name == "erf":
            expected = np.array([math.erf(x) for x in inputs[0]], dtype)
        else:
            expected = getattr(np, name)(*inputs)
    graph = rc.trace(rc.nn.erf if name == "erf" else getattr(np, name), *inputs)
    assert [node.op for node in graph.nodes] == [name]
    reference, ties = rc.interpret(graph, *inputs), name in ("maximum", "minimum")
    assert_same(reference, expected, ulp=2 * (name == "power"))
    rounded = name in (*TRANSCENDENTAL, "power")
    assert_same(rc.compile(graph)(*inputs), reference, ulp=4 * rounded, zero_signs=not ties)


@pytest.mark.parametrize("source", DTYPES)
def test_cast_to_every_dtype(source):
    x = corners(source)

    def fitting(to):  # a float that is out of an integer's range has no specified result
        if x.dtype.kind != "f" or to.kind not in "iu":
            return np.resize(x, 23)
        largest = np.nextafter(x.dtype.type(np.iinfo(to).max), 0)
        return np.resize(np.array([0, 0.9, 1.5, 127, largest, np.iinfo(to).min, -0.5], source), 23)

    inputs = [fitting(to) for to in DTYPES.values()]
    graph = rc.trace(lambda *xs: [x.astype(to) for x, to in zip(xs, DTYPES, strict=True)], *inputs)
    results = zip(
        inputs, DTYPES, rc.interpret(graph, *inputs), rc.compile(graph)(*inputs), strict=True
    )
    for given, to, interpreted, compiled in results:
        with np.errstate(over="ignore"):
            assert_same(interpreted, given.astype(to))
        assert_same(compiled, interpreted)


def windows(x, fill, size):
    """The example's windows, by NumPy's own sliding view: (n, c, y, x, ky, kx)."""
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (0, 1)), constant_values=fill)
    views = np.lib.stride_tricks.sliding_window_view(padded, (size[0], 2 * size[1] - 1), (2, 3))
    return views[:, :, ::2, :, :, ::2]


def conv(x, w):
    halves = zip(np.split(windows(x, 0, (3, 2)), 2, 1), np.split(w, 2), strict=True)
    return np.concatenate([np.einsum("ncyxij,fcij->nfyx", a, b) for a, b in halves], 1)


def batch_norm(x, *statistics):
    mean, variance, weight, bias = (s[:, None] for s in statistics)
    return (x - mean) / np.sqrt(variance + 1e-5) * weight + bias


def assigned(x, key, new):
    x = x.copy()
    x[key] = new
    return x


IN_NUMPY = {
    "where": np.where,
    "cast": lambda x: x.astype(float),
    "pin": np.copy,
    "copy": np.copy,
    **{n: lambda x, n=n: getattr(x, n)(1) for n in ("max", "min", "argmax", "argmin")},
    **{n: lambda x, n=n: getattr(x, n)(1, x.dtype) for n in ("sum", "prod", "cumsum")},
    "cumprod": lambda x: x.cumprod(0, x.dtype),
    "reshape": lambda x: x.reshape(4, 3, 10),
    "transpose": np.transpose,
    "broadcast": lambda x: np.stack([x, x]),
    "slice": lambda x: x[1::2, 18:1:-1],
    "matmul": np.matmul,
    "conv": conv,
    "max_pool": lambda x: windows(x, x.min(), (3, 2)).max((4, 5)),
    "sum_pool": lambda x: windows(x, 0, (3, 2)).sum((4, 5), x.dtype),
    "take": lambda x, ids: x[ids],
    "take_along_axis": lambda x, ids: x[ids, np.arange(19)],
    "concatenate": lambda a, b: np.hstack([a, b]),
    "pad": lambda x, fill: np.pad(x, ((1, 0), (2, 3)), constant_values=fill),
    "array.update_slice": lambda x, new: assigned(x, np.s_[1::2, 18:1:-1], new),
    "array.scatter": lambda x, new, ids: assigned(x, np.s_[ids, 1:18], new),
    "array.argsort": lambda x: np.argsort(x, 1, kind="stable"),
    "relu": lambda x: np.where(x > 0, x, 0),
    "sigmoid": lambda x: 0.5 + np.tanh(x / 2) / 2,
    "gelu": lambda x: x * np.vectorize(math.erfc)(-x / 2**0.5).astype(x.dtype) / 2,
    "mean": np.mean,
    "softmax": lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    "log_softmax": lambda x: x - np.log(np.exp(x).sum(1, keepdims=True)),
    "layer_norm": lambda x: (x - x.mean(1)[:, None]) / np.sqrt(x.var(1) + 1e-5)[:, None],
    "batch_norm": batch_norm,
}


@pytest.mark.parametrize(("name", "dtype"), cases(lambda op: not is_ufunc(op)))
def test_example_of_every_other_op(name, dtype):
    rng, builder, inputs = np.random.default_rng(0), rc.Builder(), []
    for pattern in OPS[name].example:
        type_ = TensorType.parse(pattern.replace("T", dtype))
        if type_.dtype.kind == "f":
            drawn = rng.standard_normal(type_.shape)
        elif pattern.startswith("int"):
            drawn = rng.integers(-5, 5, type_.shape)
        else:  # odd, so that a long product wraps but is not 0
            drawn = rng.choice(corners(type_.dtype), type_.shape) | (name.endswith("prod"))
        inputs.append(np.asarray(drawn, type_.dtype))
    if name == "batch_norm":
        inputs[2] = np.abs(inputs[2])
    operands = [builder.input("x", x.shape, x.dtype) for x in inputs]
    graph = builder.build(builder.op(name, *operands, **OPS[name].example_attrs))
    reference = rc.interpret(graph, *inputs)
    tolerance = 2e-6 if dtype == "float32" else 1e-14
    tolerance *= OPS[name].family not in ("view", "gather", "join", "elementwise", "update", "sort")
    assert_close(reference, IN_NUMPY[name](*inputs), tolerance)
    assert_close(rc.compile(graph)(*inputs), reference, tolerance)
