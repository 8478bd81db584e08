"""Traced code on dynamic axes gives NumPy's answer at every length, or an error."""

import itertools
import math
import random
import re

import numpy as np
import pytest

import refcomp as rc
import refcomp.numpy as rnp
from tests.lengths.traced import agrees_at, traced, with_lengths
from tests.numpy_like.agreement import lines
from tests.support import normal

N, T = rc.Dim("n", max=20), rc.Dim("t", max=6)
ARRAYS = {
    "x": (normal(20, 4), (N, 4)),
    "v": (normal(20, seed=1), (N,)),
    "y": (normal(6, 4, seed=2), (T, 4)),
    "c": (normal(2, 3, 20, 4), (2, 3, N, 4)),  # a cache
    "k": (normal(3, 6, 4, seed=3), (3, T, 4)),
    "b": (normal(6, 20, 4, seed=4), (T, N, 4)),
    "i": (np.array([0, -1, 0, 0, -1, 0]), (T,)),
    "w": (normal(16, 4, seed=5), (16, 4)),
    "p": (np.array(2), ()),
}
LENGTHS = [(0, 0), (1, 1), (1, 0), (0, 2), (2, 1), (3, 3), (7, 2), (2, 5), (16, 6), (20, 1)]


def case(line):
    """The line, with `n` and `t` for the lengths, and the types of its arrays."""
    words = set(re.findall(r"\b\w\b", line))
    for size, name in (("n", "x"), ("t", "y")):
        if size in words:
            line = f"{size} = {name}.shape[0]; {line}"
            words.add(name)
    types = {x: rc.TensorType(shape, a.dtype) for x, (a, shape) in ARRAYS.items() if x in words}
    return line, types


def outcomes(line, module=rnp):
    line, types = case(line)
    graph = traced(line, types, module)
    for n, t in LENGTHS:
        arrays = {name: with_lengths(*ARRAYS[name], {"n": n, "t": t}) for name in types}
        yield (n, t), agrees_at(graph, line, arrays)


AT_EVERY_LENGTH = """
n, x.shape, x.size, x.nbytes, np.size(b, 1), np.shape(b), 2 * n + 1, n * t, n**2, n // 3, n % 3, -n
x / n, x * (n + 1) ** -0.5, x / np.sqrt(n), n * x, 1.5 * n, n / 2, 2**t, 7 // (n + 1), n % (t + 1)
np.float32(2) * n, n + np.int32(1), x * (n * np.int64(2)), np.ones(4, np.int8) * n, (n + 1) ** -1
np.float32(n), np.array([n, 2]), np.asarray(n), np.full(3, n), abs(n - t), divmod(n, t + 1), n << 1
n > 4, n == 1, n != t, n <= 20, n == 21, 2.5 < n, np.where(n == 1, x, -x), x.shape == (n, 4)
x[: np.minimum(n, 3)], np.maximum(n, t), x / np.prod(x.shape), b.reshape(np.prod(b.shape[:2]), 4)
np.arange(n), np.arange(n, n + t), np.arange(1, n + 1, 3), np.arange(n, 0, -1, dtype=np.float32)
np.zeros((n, 4)), np.ones(n, bool), np.full((t, n), 2.5), np.indices((t, n)), np.identity(n)
np.tril(np.ones((n, n))), np.triu(b[..., 0], 1), np.eye(n, t, 1), np.tri(t, n, n - t, dtype=bool)
np.broadcast_to(np.array([1, 2]), (n, 2)), np.tile([1, 2], (n, 1)), np.repeat(w, t, 0)
x.sum(0), x.mean(), x.var(0), b.std((0, 1), ddof=1), np.linalg.norm(x, axis=0), np.average(x, 0)
(x > 1).any(0), (b > -2).all(), x.max(0, initial=0), np.linalg.norm(v, inf), x.argmax(1), v.argmin()
x @ y.T, v @ x, np.dot(v, v), np.einsum("tnd,nd,td->t", b, x, y), np.tensordot(b, x), np.outer(v, v)
x.cumsum(0), b.cumsum(), x[i], x[i, i], x[:, [1, 0]], x[[0, -1]], w[i], np.take(b, i, 1)
x[np.arange(n), x.argmax(1)], np.take_along_axis(x, x.argsort(1), 1), x[x > 0].sum()
np.concatenate([x, y]), np.stack([x, x], 1), np.append(v, n), np.pad(x, 1), np.pad(v, (t, 20 - n))
[np.pad(v, (4, t), mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
x[-1], x[0], x[n - 1], x[::2], x[1::2], x[::-1], x[::-3], x[1:5], x[-3:], x[:3], x[5:1:-1], x[:99]
x.T, b.reshape(-1, 4), b.reshape(t, -1), b.reshape(-1).reshape(t, n, 2, 2), x[:, None].squeeze(1)
np.repeat(c, 2, 1), np.broadcast_to(x, (t, n, 4)), np.split(x, 2, 1), np.repeat(v, 2), np.tile(v, 2)
np.split(np.concatenate([x, x]), 2), np.roll(x, 2, 0), np.roll(w, n, 0), np.diag(v), np.trace(x)
rc.nn.softmax(x, 0), rc.nn.layer_norm(x), rc.nn.layer_norm(v, n), rc.nn.gelu(x)
z = b.reshape(-1, 1, 2, 2); rc.nn.conv2d(z, w[:2].reshape(2, 1, 2, 2), padding=1)
z = c.transpose(2, 0, 1, 3); rc.nn.max_pool2d(z, 2), rc.nn.avg_pool2d(z, 2, ceil_mode=True)
[rc.nn.avg_pool2d(c, 3, 2, 1, count_include_pad=flag) for flag in (True, False)]
rc.nn.avg_pool2d(np.repeat(c, 2, 2), 3, 2, 1, ceil_mode=True)
np.linspace(0, 1, n), np.linspace(w[0], 5, n, False, axis=1), np.linspace(2, 2, n, retstep=True)
np.sort(v), np.argsort(np.append(v, [nan, inf]), stable=True), np.maximum.accumulate(x), x[i, [0]]
rc.scan(lambda total, row: (total + row / n, total), np.zeros(4, np.float32), x)
rc.scan(lambda z, _: (z * 2, z.sum()), v, length=t), rc.cond(n > 2, lambda: x / n, lambda: -x)
x *= 2; x[::2] += 1; x[1:5, 1] = 7; x[::-1, 0] = v; x[x < 0] = 0; None or 0
x[i] += y; np.add.at(x, i, 1); c[1, :, -1] = w[:3]; x[np.arange(n), 0] = v; 0
z = c[1].swapaxes(0, 1)[::-1]; z[0, 1:] = 5; c[..., 0] += 1; z
z = x.copy(); f = z.reshape(-1); f[1::3] = 9; z[:, 0] = 1; f, z
z = x.reshape(n, 2, 2); z[:, 1] = 0; z[-1, 0, 1] = n; 0
z = np.zeros((n, 4)); z[:, i] = v[:, None]; z[:, p] = 1; z
"""
# Each with the lengths at which it must give an answer. At any other it may be an error.
ASSUMING = [
    ("x[1:], x[:-1], x[-1:], x[:1], np.diff(x, axis=0), x - x[:1], np.arange(1, n)", "n >= 1"),
    ("x[2:] - 2 * x[1:-1] + x[:-2]", "n >= 2"),
    ("x + w[:n]", "n <= 16"),
    ("c[:, :, n - t :], x[: n - t : 2], w[n - t : n], x[t:]", "t <= n <= 16"),
    ("x[-t:], x[:-t]", "1 <= t <= n"),
    ("c[0, :, n - t :] = k; c[1][:, n - t :] += k; 0", "t <= n"),
    ("z = x[:t]; z[2] = 0; z[:n] = 1; 0", "t == n >= 3"),
    ("w[:n] = x; w[n] = 0; 0", "n < 16"),
    ("x[p : p + t] = y; w[p : p + t], x[p : p + 2]", "n >= t + 2 and n >= 4"),
]


@pytest.mark.parametrize("line", lines(AT_EVERY_LENGTH))
def test_one_graph_gives_numpys_answer_at_every_length(line):
    found = dict(outcomes(line))
    assert False not in found.values(), found
    assert found[7, 2]


@pytest.mark.parametrize(("line", "condition"), ASSUMING)
def test_a_slice_that_is_assumed_to_fit_is_right_or_an_error(line, condition):
    for (n, t), outcome in outcomes(line):
        assert outcome or not eval(condition, {"n": n, "t": t})


def test_like_functions_and_ufuncs_need_no_import():
    line = "np.zeros_like(x), np.full_like(v, n), np.ones_like(x, shape=(n, n)) / np.sqrt(n + 1)"
    assert all(outcome for _, outcome in outcomes(line, np))


def test_random_slices_read_and_write_as_in_numpy():
    bounds = ["", "", "0", "1", "3", "-1", "-2", "-5", "30", "-30", "t", "-t", "n - t", "n // 2"]
    keys = [":".join(x) for x in itertools.product(bounds, bounds, ["", "2", "-1", "-3"])]
    rng, answers = random.Random(0), 0
    for _ in range(60):
        name, first, second = rng.choice("xxw"), *rng.sample(keys, 2)
        for line in (f"{name}[{first}]", f"z = {name}[{first}]; z[{second}, 1:] += 1; z"):
            try:
                answers += sum(outcome is True for _, outcome in outcomes(line))
            except rc.TraceError as error:
                assert "runs off the array" in str(error)
    assert answers > 500


def freezing(x, y):
    n = x.shape[0]
    yield lambda: len(x)
    yield lambda: range(n)
    yield lambda: [row.sum() for row in x]
    yield lambda: int(n)
    yield lambda: float(n / 2)
    yield lambda: math.sqrt(n)
    yield lambda: min(n, 4)
    yield lambda: [0] * n
    yield lambda: x if n > 4 else y
    yield lambda: x if n else y
    yield lambda: x if n == 1 else y
    yield lambda: x if n != 0 else y
    yield lambda: x if N == 1 else y
    yield lambda: x if n in {1, 2} else y
    yield lambda: x if x.shape == (1, 4) else y
    yield lambda: x if x.shape == y.shape else y
    yield lambda: np.zeros((n, 4))
    yield lambda: np.arange(n)
    yield lambda: np.float32(n)


def test_what_would_freeze_a_length_is_refused_with_the_line_and_advice():
    def fn(x, y):
        assert x.shape == (x + 1).shape == (N, 4)
        for attempt in freezing(x, y):
            with pytest.raises(rc.TraceError, match=r"yield lambda.*\n.*x.shape\[0\] for len"):
                attempt()

    rc.trace(fn, rc.TensorType((N, 4)), rc.TensorType((T, 4)))


def test_a_users_module_may_be_named_like_one_of_the_standard_library(tmp_path):
    module = {"__name__": "wave", "__file__": str(tmp_path / "wave.py")}
    exec("def fn(x): return x if x.shape[0] == 1 else -x", module)
    with pytest.raises(rc.TraceError, match="depends on a dynamic size"):
        rc.trace(module["fn"], rc.TensorType((N,)))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x + y", "same Dim"),
        ("x.T @ y", "same Dim"),
        ("x + w", "same Dim"),
        ("x[...] = y; 0", "same Dim"),
        ("v.reshape(-1, 2)", "not a multiple of 2 at every length"),
        ("x.squeeze()", "axis="),
        ("np.delete(v, 0)", "cannot take a dynamic axis"),
        ("np.polyval(v, 2)", "cannot take a dynamic axis"),
        ("np.array_equal(x, y)", "known only at run time"),
        ("np.arange(0, n, 0.5)", "only beside integers"),
        ("b.reshape(-1, 4)[0] = 1; 0", "assign to it"),
    ],
)
def test_refusals(line, message):
    with pytest.raises(rc.TraceError, match=message):
        traced(*case(line))
