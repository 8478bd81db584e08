"""Mutation as people write it gives NumPy's results, and leaves NumPy's arguments."""

import copy

import numpy as np
import pytest

import refcomp as rc
from tests.support import assert_close, assert_same, normal
from tests.tracing.test_random_writes import interpreted

ARGUMENTS = {
    "x": normal(6, 4),
    "z": normal(6, 4, seed=1),
    "c": normal(2, 3, 6, 4),
    "n": np.arange(-12, 12).reshape(6, 4),
    "ids": np.array([4, 0, -2, 1, 4]),
    "i": np.int64(2),
}


def function_of(program):
    def fn(x, z, c, n, ids, i):
        exec(program, names := {**locals(), "np": np, "rc": rc, "y": i})
        return [names["y"], i]

    return fn


def check(program, run):
    found, expected = copy.deepcopy(ARGUMENTS), copy.deepcopy(ARGUMENTS)
    fn = function_of(program)
    with np.errstate(all="ignore"):
        assert_close(run(fn, *found.values())[0], fn(*expected.values())[0])
    for name in ARGUMENTS:
        assert_close(found[name], expected[name])


def jitted(fn, *arguments):
    return rc.jit(fn)(*arguments)


ON_BOTH_PATHS = """
x[1:] += x[:-1]; y = x.sum(0)
row = x[i]; row += 1; x[2, 0] = 9; y = row * 2
t = x[0].copy(); x[0] = x[1]; x[1] = t
t = x.copy(); x[...] = z; z[...] = t
x[np.arange(5), ids % 4] -= 1; np.add.at(z, ids, x[:5])
c[1][:, i : i + 1] = x[:3, None]; y = c[:, :, 2 * i : 2 * i + 2].sum()
x.reshape(-1)[3:7] = 0; np.einsum("ii->i", z[:4])[:] += 1
m = x[:, 0] > 0; x[m] += z[m] * 0.5; y = z[m].mean(0)
x[1:][ids] = z[:5]; y = x[::-1][i]
""".strip().splitlines()
PROGRAMS = """
x[ids] = z[:5]
x[ids, 1:3] *= 2
c[ids % 2, :, ids] = z[:3]
c[:, ids % 3, ids, None] = 1
c[i - 1, ..., ids % 4] = x[:, 0]
x[np.array([True, False] * 3), 1] = z[:3, 0]
x[[]] = 1; x[:0] = 2; x[i:i] = 3
y = x[np.asarray(2)]; y += 1
k = np.zeros_like(i); k += i; y = x[k]; y += 1
k = ids[:1].copy(); y = x[k[0]]; k += 1; x += 1; y = y + 0
y = x[i * 2 : (i + 1) * 2] + x[ids[3] : ids[3] + 2] + x[-i - 1 : 1 - i] + x[i + 2 : i : -1]
stop = i + 3; x[i:stop:2] = 0
x[i // 2 : i // 2 + 2, ids % 4] = 1
y = x.T.reshape(-1); y[0] = 5
y = x.T.reshape(-1, order="F"); y[1] = 5; y = y + 0
y = x.copy("F"); y.ravel()[0] = 5; y.T.ravel()[1] = 6
y = x.reshape(-1, copy=True); y[0] = 5
y = np.roll(x, 0, ()); y += 1
w = np.lib.stride_tricks.sliding_window_view(x, (2, 3)); x[1] = 0; y = w + 0
y = np.einsum("ij->ij", x); y[0] = 1; y = y + 0
y = np.broadcast_to(x[0], (2, 4)); x += 1; y = y + np.diag(x)
np.subtract.at(x, (ids, ids % 4), 1.5); np.multiply.at(z, ids, 2)
np.maximum.at(x[:, 0], ids, z[:5, 0]); np.minimum.at(n, (slice(None), ids % 4), 3)
np.bitwise_xor.at(n, ids, 5); np.bitwise_or.at(n, ids, 8); np.bitwise_and.at(n, ids, 14)
y = x[:, 0] > 0; np.logical_xor.at(y, ids, ids); np.logical_or.at(y, [1], True)
y = n.astype(np.uint8); np.subtract.at(y, ids, 200); np.maximum.at(y, ids, 7)
np.add.at(x, i, 1); np.add.at(x, x > 0, 1); np.negative.at(z, 0)
np.put(x, ids * 5, [1, 2]); z.put(ids * 9, 3, mode="wrap"); np.put(n, ids * 9, 0, mode="clip")
np.put_along_axis(x, z.argmax(1, keepdims=True), 0, 1); np.put_along_axis(z, ids, 1, None)
np.putmask(x, z > 0, z * 2); np.putmask(n, n > 0, [1, 2, 3, 4, 5])
x.flat[::5] += 1; z.T.flat[ids] = 2; y = x.flat[3] + sum(n[0].flat)
np.divide(x, z, out=x, where=z > 0); np.power(n, n, out=n, where=n > 0)
np.multiply(x, 3, out=n, casting="unsafe")
y = x.mean(0, where=z > -1) + x.var(0, where=z > -1, ddof=1) + x.max(0, where=z > 0, initial=i)
y = np.any(x > 0, 1, where=z > 0) ^ np.all(x > 0, 1, where=z > 0)
x[x > 0] *= 2; z[z < 0] = np.exp(x[z < 0]) + z[z < 0]
m = x > 0; x[~m] = np.where(z[~m] > 0, x[~m].clip(-1, 0), x.sum())
m = n[:, 0] > 0; x[m, 0] = 1; x[m, 1:] -= z[m, :1]; x[:, x[0] > 0] = z[:, :1]
m = x[:, 0] > 0; x[m] /= np.linalg.norm(x[m], axis=1, keepdims=True); z[m] = x[m] @ z[:4] + z[0]
m = x[:, 0] > 0; x[m] *= z[m, 0][:, None]; z[m] = z[0]
m = x > 0; c[..., m] = c[..., m] * 2; c[0, :, m] = c[1, :, m] + z[0, :3]
m = n > 0; n[m] = 2 ** n[m]; n[~m] = x[~m] * 10
m = x > 0; y = x[m].sum() + x[m].max() + np.min(z[m]) + x[m].std() + z[m].prod() + (z[m] > 0).any()
y = c[:, :, x > 0].sum(-1, keepdims=True) + c[..., x > 0].mean((0, 2), keepdims=True)
m = x > 0; picked = x[m]; x += 1; picked *= 2; z[m] = picked
m = x[:, 0] > 0; picked = x[m]; picked[:, 0] = 7; z[m] = picked
x[x.sum() > -99] = 3; z[x.sum() < 0] += 1
""".strip().splitlines()


@pytest.mark.parametrize("program", ON_BOTH_PATHS + PROGRAMS)
def test_the_interpreter(program):
    check(program, interpreted)


@pytest.mark.parametrize("program", ON_BOTH_PATHS)
def test_the_jit(program):
    check(program, jitted)


@pytest.mark.parametrize(
    ("program", "op", "elements"),
    [
        ("c[1][2][3] = 0", "array.update_slice", 4),
        ("x.T[3] = 0", "array.update_slice", 6),
        ("row = x[2]; row += 1", "array.update_slice", 4),
        ("x[::-2, 1:] += 1", "array.update_slice", 9),
        ("c.reshape(6, 24)[4] = 0", "array.update_slice", 24),
        ("c[1][:, i] += 1", "array.scatter", 12),
        ("c[1, :, i : i + 1] += 1", "array.scatter", 12),
        ("c.reshape(-1, 4)[ids] = 0", "array.scatter", 20),
        ("c.ravel()[22:27] = 0", "array.scatter", 5),
        ("c[[0, 1], :, 2, 3] = 0", "array.scatter", 6),
    ],
)
def test_a_write_is_one_update_of_the_argument(program, op, elements):
    graph = rc.trace(function_of(program), *ARGUMENTS.values())
    (update,) = [node for node in graph.nodes if node.op.startswith("array.")]
    assert (update.op, update.operands[1].size) == (op, elements)
    assert update.operands[0] in graph.inputs
    assert update.result is graph.outputs[-1]
    assert all(constant.size <= max(elements, 6) for constant in graph.constants)


@pytest.mark.parametrize("program", ["x += 1", "x[:] = z", "x.T[::-1] = 0", "x.ravel()[:] *= 2"])
def test_a_write_of_everything_is_no_update(program):
    graph = rc.trace(function_of(program), *ARGUMENTS.values())
    assert graph.output_names[-1] == "x_after"
    assert not [node for node in graph.nodes if node.op.startswith("array.")]


@pytest.mark.parametrize(
    "program",
    [
        "y = x[x > 0]",
        "y = len(x[x > 0])",
        "y = x[x > 0].shape",
        "y = x[x > 0][0]",
        "y = x[x > 0].cumsum()",
        "y = x[x > 0] + z[z > 0]",
        "y = x[0] + x[x > 0]",
        "x[x > 0] = z[0]",
        "x[x > 0] = z[x > 1]",
        "x[0] = z[z > 0]",
        "x += z[z > 0]",
        "y = x[n[n > 0]]",
        "y = x[x[:, 0] > 0, ids]",
        "y = np.concatenate([x[0], x[x > 0]])",
        "m = x > 0; picked = x[m]; m[0] = False; x[m] = picked",
    ],
)
def test_a_shape_that_depends_on_data_is_refused(program):
    with pytest.raises(rc.TraceError, match="shape would depend on the data"):
        rc.trace(function_of(program), *ARGUMENTS.values())


def test_a_traced_slice_is_numpys_or_an_error():
    x = np.arange(6)
    for distance, step in [(1, 1), (3, 1), (4, 2), (6, 1), (-2, -1), (-4, -3)]:

        def fn(x, i, distance=distance, step=step):
            part = x[i : i + distance : step]
            part += 10
            return part + 0

        graph, length = rc.trace(fn, x, np.int8(0)), len(range(0, distance, step))
        for i in np.int8([*range(-9, 10), 127, -128]):
            with np.errstate(over="ignore"):
                expected = fn(after := x.copy(), i)
            try:
                found, found_after = rc.interpret(graph, x, i)
            except rc.OutOfRange:
                assert len(expected) != length or not -6 <= i < 6
            else:
                assert (found.tolist(), found_after.tolist()) == (expected.tolist(), after.tolist())


@pytest.mark.parametrize(
    "program", ["x[i] = 1", "x[1:4][i - 3] = 1", "x[i - 1 : i + 1] = 1", "y = x[x > i].max()"]
)
def test_an_index_out_of_range_writes_nothing(program):
    arguments = {**copy.deepcopy(ARGUMENTS), "i": np.int64(6)}
    for run in (interpreted, jitted):
        with pytest.raises(rc.OutOfRange):
            run(function_of(program), *arguments.values())
        assert_same(arguments["x"], ARGUMENTS["x"])


def test_views_and_positions_inside_a_loop():
    def fn(x, start):
        top, stop = x[:2], start + 2
        x += 1

        def step(carry, _):
            grid, t = carry
            grid[t : t + 1] += top.sum() + x[start:stop].sum()
            return (grid, t + 1), None

        return rc.scan(step, (x * 0, 0), length=3)[0][0], top + 0

    found, expected = np.arange(5.0), np.arange(5.0)
    results = interpreted(fn, found, np.int64(1))
    for pair in zip([*results, found], [*fn(expected, np.int64(1)), expected], strict=True):
        assert_same(*pair)


@pytest.mark.parametrize(
    "program",
    [
        "y = np.where(x > 1, x, t)",
        "y = np.clip(x, 0, t)",
        "y = x.clip(t - 400, t)",
        "y = x < t",
        "y = x.copy(); y[0] = t // 3; y += t // 100",
        "y = x.sum(initial=t // 3)",
    ],
)
def test_a_loops_counter_promotes_like_a_python_int(program):
    def step(t, x):
        exec(program, names := {"np": np, "x": x, "t": t})
        return t + 1, names["y"]

    for dtype in ("uint8", "float32"):
        xs = np.array([[1, 200], [100, 3]], dtype)
        graph = rc.trace(lambda xs: rc.scan(step, 255, xs)[1], xs)
        assert_same(rc.interpret(graph, xs), np.stack([step(255 + n, xs[n])[1] for n in (0, 1)]))


def test_a_long_loop_is_warned_of_at_its_line():
    def layer(x):
        for _ in range(2):
            x = x + 1
        return x

    def fn(x):
        for _ in range(5001):
            x = layer(x)

    with pytest.warns(rc.TraceWarning, match="rc.scan") as caught:
        rc.trace(fn, np.zeros(2))
    assert [warning.lineno for warning in caught] == [fn.__code__.co_firstlineno + 1]


def test_a_long_chain_of_views_needs_no_recursion():
    def fn(x):
        rest = x
        for _ in range(1500):
            rest = rest[1:]
        x += 1
        return rest * 2

    assert interpreted(fn, np.zeros(1501))[0].tolist() == [2]
