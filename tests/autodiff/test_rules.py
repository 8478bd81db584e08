"""Every op's gradient: against finite differences, and then the JIT against the interpreter."""

import itertools

import numpy as np
import pytest

import refcomp as rc
from refcomp.difftest.judging.gradients import gradient_and_seeds, judge_gradients
from refcomp.ir import OPS, TensorType
from refcomp.ir.types import is_float
from refcomp.ops import call
from refcomp.ops.elementwise import COMPARISONS
from tests.support import assert_close, normal

NO_FLOAT_RESULT = {*COMPARISONS, "argmax", "argmin", "array.argsort"}
DIFFERENTIABLE = [
    name
    for name, op in OPS.items()
    if op.example and "f" in op.kinds and name not in NO_FLOAT_RESULT
]


def example(name, dtype="float64"):
    """Inputs for the op's example, inside its domain."""
    rng, arrays = np.random.default_rng(0), []
    for pattern in OPS[name].example:
        found = TensorType.parse(pattern.replace("T", dtype))
        x = rng.uniform(0.3, 0.9, found.shape) + (name == "arccosh")
        if name not in ("sqrt", "power", "arccosh", "batch_norm") and "log" not in name:
            x = x * rng.choice([-1, 1], found.shape)
        x = x if pattern[0] == "T" else rng.integers(-2, 3, found.shape)
        arrays.append(np.asarray(x, found.dtype))
    return arrays


def applied(name):
    return lambda *arrays: call(name, *arrays, **OPS[name].example_attrs)


def assert_agrees(fn, *inputs, twice=True):
    graph = rc.trace(fn, *inputs)
    assert judge_gradients(graph, inputs, None) is None
    first, seeds = gradient_and_seeds(graph, None, inputs)
    rc.verify(first)
    if twice:
        assert judge_gradients(first, [*inputs, *seeds], None) is None
    return first


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_first_and_second_derivatives(name):
    assert_agrees(applied(name), *example(name))


def gradients_of(cases):
    """One function that returns the gradients of all, so that one program covers many rules."""

    def one(fn, arrays):
        def loss(*arrays):
            y = fn(*arrays)
            return (y * normal(*y.shape, dtype=y.dtype)).sum()

        return rc.grad(loss, tuple(n for n, x in enumerate(arrays) if is_float(x.dtype)))(*arrays)

    return lambda inputs: [g for fn, x in zip(cases, inputs, strict=True) for g in one(fn, x)]


def assert_compiles(cases, inputs):
    found, expected = rc.jit(gradients_of(cases))(inputs), gradients_of(cases)(inputs)
    for a, b in zip(found, expected, strict=True):
        assert_close(a, b, 1e-11)


@pytest.mark.filterwarnings("error::refcomp.TraceWarning")
def test_every_rule_compiled():
    ufuncs = [name for name in DIFFERENTIABLE if hasattr(getattr(np, name, None), "nin")]
    ufuncs.remove("matmul")
    others = [name for name in DIFFERENTIABLE if name not in ufuncs]

    def added_up(*operands):
        """So that a few kernels hold all their rules."""
        return sum(
            (1 + n)
            * call(name, operands[0] + (name == "arccosh"), *operands[1 : getattr(np, name).nin])
            for n, name in enumerate(ufuncs)
        )

    assert_compiles([added_up, *map(applied, others)], [example("power"), *map(example, others)])


def wide(*shape):
    return normal(*shape, dtype="float64")


def window_case(op, seed):
    rng, groups = np.random.default_rng(seed), 1 + seed % 3
    rank = int(rng.choice([1, 2, 2, 3]))
    size, stride, dilation = (rng.integers(1, top, rank) for top in (5, 5, 4))
    padding = rng.integers(0, 4, (rank, 2))
    space = np.maximum((size - 1) * dilation + 1 - padding.sum(1), 1) + rng.integers(0, 8, rank)
    window = {"stride": stride.tolist(), "padding": padding.tolist(), "dilation": dilation.tolist()}
    x = wide(2, 2 * groups, *space)
    if op == "conv":
        w = wide(3 * groups, 2, *size)
        return (lambda x, w: call(op, x, w, groups=groups, **window)), [x, w]
    return (lambda x: np.maximum(call(op, x, size=size.tolist(), **window), -9.0)), [x]


@pytest.mark.parametrize("op", ["conv", "max_pool", "sum_pool"])
def test_random_windows(op):
    for seed in range(8):
        fn, inputs = window_case(op, seed)
        gradient = assert_agrees(fn, *inputs, twice=seed == 1)
        assert not [node for node in gradient.nodes if node.op.startswith("array.")]


def test_windows_compiled():
    cases = [window_case(op, 1) for op in ("conv", "max_pool", "sum_pool")]
    assert_compiles(*zip(*cases, strict=True))


@pytest.mark.parametrize(
    ("size", "stride", "padding"), [(3, 1, 1), (4, 2, 1), (3, 2, 1), (1, 2, 0), (4, 4, 0)]
)
def test_a_convolutions_gradients_cost_what_it_costs(size, stride, padding):
    def loss(x, w):
        return rc.nn.conv2d(x, w, stride=stride, padding=padding).sum()

    def work(graph):
        return sum(OPS["conv"].work(node) for node in graph.nodes if node.op == "conv")

    graph = rc.trace(loss, normal(2, 3, 16, 16), normal(5, 3, size, size))
    for name in ("x", "w"):
        assert work(rc.autodiff.gradient(graph, name)) == work(graph)


def test_batched_products_need_no_sum():
    for left, right in itertools.product([(), (1,), (3,), (2, 1), (2, 3)], repeat=2):
        gradient = assert_agrees(np.matmul, wide(*left, 2, 4), wide(*right, 4, 3), twice=False)
        assert {node.op for node in gradient.nodes} <= {"matmul", "reshape", "transpose"}


def written(ufunc, key):
    def fn(x, new):
        x = x.copy()
        if ufunc is None:
            x[key] = new
        else:
            ufunc.at(x, key, new)
        return x

    return fn


@pytest.mark.parametrize("ufunc", [None, np.add, np.multiply, np.maximum, np.minimum])
def test_scatters_with_repeated_indices(ufunc):
    rows, columns = np.array([2, 0, 2, -1, 0]), np.array([1, 1, 1, 2, 0])
    new = wide(5, 3)
    assert_agrees(written(ufunc, rows), wide(4, 3), new)
    assert_agrees(written(ufunc, (rows, columns)), wide(4, 3), wide(5))
    assert_agrees(written(ufunc, (slice(None, None, -2), columns)), wide(4, 3), wide(2, 5))
    new[0, :2] = new[2, 0] = 0
    assert_agrees(written(ufunc, rows), wide(4, 3), new, twice=False)


@pytest.mark.parametrize("fn", [np.prod, lambda x: x.prod(0), np.cumprod, lambda x: x.cumprod(1)])
def test_products_with_zeros(fn):
    assert_agrees(fn, np.array([[2.0, 0, 3, 5, 7], [0, 0, 4, 1, 2]]))
    assert_agrees(fn, np.array([[2.0, 0, 3], [5, 6, 4]]))


FUNCTIONS = {
    "sort": lambda x: np.sort(x, 0),
    "median": lambda x: np.median(x, 1),
    "quantile": lambda x: np.quantile(x, 0.3),
    "var": lambda x: x.var(0, ddof=1),
    "norm": lambda x: np.linalg.norm(x, axis=0),
    "einsum": lambda x: np.einsum("ij,kj,k->i", x, x, x[:, 0]),
    "diagonal": np.diagonal,
    "reflect": lambda x: np.pad(x, 2, "reflect"),
    "tile": lambda x: np.tile(x, (2, 1)),
    "convolve": lambda x: np.convolve(x[0], x[1, :3]),
    "interp": lambda x: np.interp(x[0], np.sort(x[1]), x[2]),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, 1) ** 2,
    "mask": lambda x: (x[x > 0] ** 2).sum(),
    "tanh gelu": lambda x: rc.nn.gelu(x, "tanh"),
    "avg_pool": lambda x: rc.nn.avg_pool2d(x[None], 3, 2, 1, ceil_mode=True),
    "moving average": lambda x: rc.nn.avg_pool2d(x[None], 3, 1, 1),
    "empty": lambda x: np.concatenate([x[:0], x]).sum(0) + x[:0].sum(),
    "all padding": lambda x: rc.nn.conv2d(x[None, :, :0], x[None, None, :1, :1], padding=1),
    "along": lambda x: np.take_along_axis(x[:1], np.array([[0, 0], [3, -1]]), 1),
    "logaddexp at a tie": lambda x: np.logaddexp(x - x[0, 0], 0),
    "sinc at 0": lambda x: np.sinc(x - x[0, 0]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_numpy_functions(name):
    assert_agrees(FUNCTIONS[name], wide(4, 5), twice=name != "sinc at 0")


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 4e-3), ("bfloat16", 3e-2)])
def test_narrow_floats(dtype, tolerance):
    for name in DIFFERENTIABLE:
        arrays = example(name, dtype)
        exact = [x.astype(np.float64) if is_float(x.dtype) else x for x in arrays]
        gradients = gradients_of([applied(name)])
        for found, expected in zip(gradients([arrays]), gradients([exact]), strict=True):
            assert found.dtype == dtype
            assert_close(found.astype(float), expected.astype(dtype).astype(float), tolerance)


def test_a_narrow_gradient_is_summed_in_float32():
    ones = np.ones(1000, "bfloat16")
    assert rc.grad(lambda b: (ones * b).sum())(ones[0]) == 1000


@pytest.mark.parametrize("seed", range(50))
def test_random_graphs(seed):
    ops = {*DIFFERENTIABLE, "control.scan", "control.cond", "less", "array.argsort"}
    case = rc.difftest.generate(f"gradient {seed}", ops, ["float64"])
    rng, graph = np.random.default_rng(seed), case.graph
    inputs = [rng.standard_normal(x.shape) if is_float(x.dtype) else x for x in case.inputs]
    names = [x.name for x in (*graph.inputs, *graph.constants) if is_float(x.dtype)]
    assert judge_gradients(graph, inputs, names) is None
    if seed % 25 == 0:
        assert rc.check(graph, *inputs, wrt=names)
