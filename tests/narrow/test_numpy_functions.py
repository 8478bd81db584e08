"""NumPy's functions on float16 and bfloat16: NumPy's dtype, and its value or a more exact one.

The lines are those that test float32, run on narrow arrays.
"""

import contextlib
import warnings

import ml_dtypes
import numpy as np
import pytest

import refcomp as rc
import refcomp.numpy as rnp
from refcomp.ir.types import is_float
from tests.narrow.test_narrow_floats import NARROW, each_dtype
from tests.numpy_like.agreement import arrays_in, as_function, leaves, lines
from tests.numpy_like.test_functions import TOPICS
from tests.support import normal
from tests.tracing.test_numpy_functions import EXPRESSIONS, NAMES

FLOAT16, BFLOAT16 = NARROW
UFUNCS = sorted({x.__name__ for x in vars(np).values() if isinstance(x, np.ufunc)})


def in_dtype(arrays, dtype):
    return {name: x.astype(dtype if is_float(x.dtype) else x.dtype) for name, x in arrays.items()}


def numpys(line, arrays):
    """None where NumPy itself cannot do it."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            results = as_function(line, np)({name: x.copy() for name, x in arrays.items()})
        except (TypeError, ValueError):
            return None
    return [np.asarray(x) for x in leaves(results)]


def ours(line, arrays, module=np):
    def fn(arrays):
        results = as_function(line, module)({name: x.copy() for name, x in arrays.items()})
        return [rc.asarray(x) for x in leaves(results)]

    return leaves(rc.interpret(rc.trace(fn, arrays), *arrays.values()))


def is_near(found, expected, dtype):
    """Element by element, to within two units in the last place of the largest."""
    found, expected = found.astype(float), expected.astype(float)
    largest = abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.isclose(found, expected, 0, 2 * float(ml_dtypes.finfo(dtype).eps) * largest, True)


def problems(line, arrays, dtype, module=np):
    arrays = in_dtype(arrays, dtype)
    narrow, wide = numpys(line, arrays), numpys(line, in_dtype(arrays, np.float32))
    try:
        found = ours(line, arrays, module)
    except rc.TraceError as error:
        return [str(error)] if narrow else []
    wrong = []
    for n, (x, expected, exact) in enumerate(zip(found, narrow or wide, wide, strict=True)):
        if x.shape != expected.shape or (narrow and x.dtype != expected.dtype):
            wrong.append(f"{n}: {x.dtype}{x.shape}, not {expected.dtype}{expected.shape}")
        elif not (is_near(x, expected, dtype).all() or is_near(x, exact, dtype).all()):
            wrong.append(f"{n}: {x}, not {expected} or {exact}")
    return wrong


# NumPy's dtype for these is bfloat16 or float32, by the order and the values of Python's numbers.
ERRATIC = ("np.linspace(0, v", "np.logspace(0, t", "(-1.0, 1.0))", "3, (1, 1))")


@each_dtype
def test_library_functions(dtype):
    every = [(line, arrays_in(line)) for topic in TOPICS for line in lines(topic)]
    every += [(line, NAMES) for line in EXPRESSIONS]
    if dtype == BFLOAT16:
        every = [pair for pair in every if not any(call in pair[0] for call in ERRATIC)]
    assert not {line: p for line, arrays in every if (p := problems(line, arrays, dtype))}


def test_evenly_spaced_points_between_bfloat16_ends_are_bfloat16():
    arrays = {"v": np.array([1, 2, 3, 4], BFLOAT16)}
    points, counts, edges = ours("np.linspace(0, v[3], 3), np.histogram(v, 2, (0.0, 5.0))", arrays)
    assert points.dtype == edges.dtype == BFLOAT16
    assert (points.tolist(), counts.tolist(), edges.tolist()) == ([0, 2, 4], [2, 2], [0, 2.5, 5])


@each_dtype
def test_ufuncs(dtype):
    """`g` has NaN, infinities and zeros. `n` is int8, whose functions NumPy has in float16."""
    every = []
    for name in UFUNCS:
        binary = ["g[:, None], g", "w, 0.3", "2, w", "m[:3, :4], n", "s, s"]
        for operands in ["g", "w", "n"] if getattr(np, name).nin == 1 else binary:
            line = f"np.{name}({operands})"
            with contextlib.suppress(rc.TraceError):  # it cannot be traced in float32 either
                ours(line, in_dtype(arrays_in(line), np.float32))
                every.append(line)
    assert len(every) > 250
    assert not {line: p for line in every if (p := problems(line, arrays_in(line), dtype))}


MAKING = """
np.zeros(3, v.dtype), np.ones((2, 2), v.dtype), np.full(2, t), np.eye(2, dtype=v.dtype)
np.array([t, 1.5], v.dtype), np.array([t, t]), np.asarray(i, v.dtype), np.full_like(v, 0.1)
np.float16(v), np.half(t), np.float32(t), np.float16(0.1) * v, np.arange(3, dtype=v.dtype)
x = np.zeros(5, v.dtype); x[1:] = v[:-1]; x += 0.1; x[i] *= 2; x
np.add.at(v, i, 0.25); np.maximum.at(w, i, t); v, w
np.mean(i, dtype=v.dtype), v.sum(dtype=np.float32), v.var(0, np.float32), np.std(a, 1, v.dtype)
np.mean(a, 0, out=m[:4]), np.sum(a, (0, 1), out=v), np.matmul(s, s.T, out=m[4:, :3])
w[w > 0].mean(), w[w > 0].sum(), w[w < 0].max(), w.max(where=w < 0, initial=-9)
np.clip(v, 0, 1), v.clip(max=t), np.where(v > 0, v, nan), v @ v, m @ v, np.dot(m, v), v + k
rc.scan(lambda total, x: (total + x, total * 2), t, v)
"""


@each_dtype
@pytest.mark.parametrize("line", lines(MAKING))
def test_making_and_writing(line, dtype):
    assert numpys(line, in_dtype(arrays_in(line), dtype))
    assert not problems(line, arrays_in(line), dtype, rnp)


@each_dtype
@pytest.mark.parametrize(
    "line",
    [
        "x.var(), x.std(), np.nanstd(x), x.mean(where=x > 0), x[x > 0].mean(), x[x > 0].var()",
        "np.nanmean(x), np.average(x, weights=x), np.median(x), np.quantile(x, 0.7)",
        "np.linalg.norm(x[:9]), np.round(x, 3), np.logaddexp(x, x), np.trapezoid(x, dx=1e-3)",
        "rc.nn.avg_pool2d(x.reshape(1, 1, 280, 250), (280, 250))",
    ],
)
def test_a_formula_rounds_once_and_overflows_nowhere_on_the_way(line, dtype):
    """In float16 the count, the sums and the squares would all be infinite."""
    x = (normal(70_000) * 20 + 300).astype(dtype)
    exact = numpys(line, {"x": x.astype(float)})
    for found, expected in zip(ours(line, {"x": x}), exact, strict=True):
        np.testing.assert_allclose(found.astype(float), expected, ml_dtypes.finfo(dtype).eps * 0.51)


def test_nan_is_seen_in_bfloat16():
    found = ours("np.nansum(x), np.nan_to_num(x)", {"x": np.array([1, np.nan], BFLOAT16)})
    assert [x.tolist() for x in found] == [1, [1, 0]]


@each_dtype
def test_neural_network_functions_keep_the_dtype(dtype):
    def layers(x, w):
        nn, ones = rc.nn, np.ones(3, x.dtype)
        return [
            *(f(x) for f in (nn.relu, nn.sigmoid, nn.erf, nn.gelu, nn.softmax, nn.log_softmax)),
            *(nn.layer_norm(x, weight=x[0, 0, 0]), nn.batch_norm(x, ones, ones)),
            *(nn.conv2d(x, w, ones, padding=1), nn.max_pool2d(x, 2, padding=1)),
            *(nn.avg_pool2d(x, 3, 2, 1, True, counts) for counts in (False, True)),
        ]

    x, w = normal(1, 3, 6, 6).astype(dtype), normal(3, 3, 3, 3).astype(dtype)
    exact = layers(x.astype(float), w.astype(float))
    for results in (layers(x, w), rc.interpret(rc.trace(layers, x, w), x, w)):
        for found, expected in zip(results, exact, strict=True):
            assert found.dtype == dtype
            assert is_near(found, expected, dtype).all()


@each_dtype
@pytest.mark.parametrize(
    "use",
    [
        lambda x, ids, w: x @ w,
        lambda x, ids, w: x @ w.T,
        lambda x, ids, w: x.astype(w.dtype) @ w,
        lambda x, ids, w: x @ rc.asarray(w).astype(np.float32),
        lambda x, ids, w: x @ rc.asarray(w, np.float32).T,
        lambda x, ids, w: np.einsum("ik,jk", x, w),
        lambda x, ids, w: rc.asarray(w)[ids] + x,
    ],
)
def test_weights_that_are_closed_over_stay_narrow(use, dtype):
    w = normal(64, 64).astype(dtype)
    graph = rc.trace(lambda x, ids: use(x, ids, w), normal(1, 64), np.array([3]))
    for step in rc.passes.DEFAULT:
        graph = step(graph)
    assert [value.dtype for value in graph.constants if value.size > 1] == [dtype]
