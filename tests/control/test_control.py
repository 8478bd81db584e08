"""Loops and branches: plain arrays, the interpreter, the stored forms and the JIT all agree."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.text import from_json, to_json
from refcomp.tracing.trees import flatten
from tests.support import assert_close

RNG = np.random.default_rng(0)


def normal(*shape, dtype="float32"):
    return RNG.standard_normal(shape).astype(dtype)


def flat(tree):
    arrays = []
    flatten(tree, arrays, also=(bool, int, float))
    return [np.asarray(array) for array in arrays]


def agreed(fn, *args, **options):
    """The result on plain arrays, once every other way of running `fn` has given it too."""
    before = [array.copy() for array in flat(args)]
    expected = fn(*args)
    graph = rc.trace(fn, *args)
    assert rc.parse(str(graph)) == graph == from_json(to_json(graph))
    program = rc.compile(graph, **options)
    for run in (lambda *x: rc.interpret(graph, *x), program, program):
        for found, wanted in zip(flat(run(*before)), flat(expected), strict=True):
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)
    for array, copy in zip(flat(args), before, strict=True):
        np.testing.assert_array_equal(array, copy)
    return expected


def test_carries_change_together():
    def fibonacci(a, b):
        return rc.scan(lambda c, _: ((c[0] + c[1], c[0]), c[0]), (a, b), length=3)

    (a, b), emitted = agreed(fibonacci, np.int64(2), np.int64(1))
    assert (a, b, emitted.tolist()) == (8, 5, [2, 3, 5])


@pytest.mark.parametrize("trips", [0, 1, 2, 5])
@pytest.mark.parametrize(
    "step",
    [
        lambda a, b, c: (b, a, c),
        lambda a, b, c: (b, c, a),
        lambda a, b, c: (a + b, a + b, a),
        lambda a, b, c: (a.T, a[::-1] + c, b @ b),
        lambda a, b, c: (np.ones((5, 5), "f"), a - a.mean(0), c * 2),
    ],
)
def test_carries_that_swap_repeat_or_read_themselves(step, trips):
    def fn(a, b):
        return rc.scan(lambda c, _: (step(*c), c[1]), (a, b, a), length=trips)

    agreed(fn, normal(5, 5) / 4, np.asfortranarray(normal(5, 5)) / 4)


def test_a_recurrent_network_closes_over_traced_and_plain_weights():
    u = normal(7, 20)

    def rnn(w, xs):
        def step(h, x):
            h = np.tanh(h @ w + x @ u)
            return h, h

        return rc.scan(step, np.zeros((3, 20), np.float32), xs)

    agreed(rnn, normal(20, 20) / 4, normal(9, 3, 7))


def test_trees_whose_dicts_change_order():
    def fn(xs, ys):
        def step(state, x):
            new = {"sum": [state["sum"][0] + x["a"]], "top": np.maximum(state["top"], x["b"][0])}
            return new, {"seen": (state["top"], None)}

        return rc.scan(step, {"top": ys[0], "sum": [xs[0]]}, {"a": xs, "b": (ys,)})

    agreed(fn, normal(6, 3), normal(6))


def test_python_numbers_stay_weak():
    def fn(xs):
        def step(carry, x):
            count, mean = carry
            return (count + 1, mean + (x - mean) / (count + 1)), x * count

        return rc.scan(step, (0, 0.0), xs)

    (count, mean), ys = agreed(fn, normal(8))
    assert (count, mean.dtype, ys.dtype) == (8, np.float32, np.float32)


@pytest.mark.parametrize(("start", "steps"), [(1, 0), (6, 8), (27, 111)])
def test_a_branch_in_a_loop(start, steps):
    def collatz(n):
        def body(carry):
            n, count = carry
            return rc.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

        return rc.while_loop(lambda carry: carry[0] != 1, body, (n, 0))[1]

    assert agreed(collatz, np.int32(start)) == steps


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_nested_loops_with_parallel_kernels(threads):
    def fn(x, w, scales):
        def outer(x, scale):
            def halve(y):
                return (y @ w) * scale

            y = rc.while_loop(lambda y: np.abs(y).max() > 1, halve, x * 8)
            return y + x, y.sum(0)

        return rc.scan(outer, x, scales)

    scales = np.array([0.5, 0.25, 0.4], "f")
    agreed(fn, normal(300, 200), normal(200, 200) / 20, scales, threads=threads, streams=2)


@pytest.mark.parametrize("index", [2, 9])
def test_only_the_chosen_branch_runs(index):
    def fn(x, i):
        return rc.cond(i < len(x), lambda x, fill: x[i], lambda x, fill: fill, x, -1.0)

    x = normal(4, dtype="float64")
    assert agreed(fn, x, np.int64(index)) == (x[2] if index == 2 else -1)


@pytest.mark.parametrize("flag", [True, False])
def test_branches_that_return_what_they_were_given(flag):
    def fn(p, a, b):
        first = rc.cond(p, lambda: (a, b), lambda: (b, a))
        second = rc.cond(p, lambda: (a + b, a), lambda: (a, a))
        return first, second, rc.cond(p, lambda: (b, 1.0), lambda: (a.T @ b, 2.5))

    agreed(fn, np.bool_(flag), normal(3, 3), normal(3, 3))


def test_a_body_writes_to_its_own_carry():
    def fn(u):
        def step(u, _):
            u[1:-1] = (u[2:] + u[:-2]) / 2
            return u, u[1]

        return rc.scan(step, u, length=4)

    agreed(fn, normal(40))


def test_empty_carries_and_rows():
    agreed(lambda c, xs: rc.scan(lambda c, x: (c + x, x), c, xs), normal(0), normal(4, 0))


def test_without_passes_or_fusion():
    def fn(xs):
        return rc.scan(lambda c, x: (c + rc.nn.softmax(x), c), xs[0], xs)

    agreed(fn, normal(4, 6), passes=(), fuse=False, layout="none", parallel=False)


def test_an_index_out_of_range_ends_the_loop():
    def walk(x):
        return rc.while_loop(lambda c: c[1] < np.inf, lambda c: (c[0] + 1, x[c[0]]), (0, x[0]))

    x = normal(5)
    for run in (rc.jit(walk), lambda x: rc.interpret(rc.trace(walk, x), x)):
        with pytest.raises(rc.OutOfRange, match="out of range"):
            run(x)


def test_passes_enter_bodies():
    def fn(xs):
        return rc.scan(lambda c, x: (c * 1.0 + np.exp(x) + np.exp(x), None), xs[0], xs)[0]

    def exp_to_sin(graph):
        return rc.rewrite(graph, lambda b, n: b.sin(*n.operands) if n.op == "exp" else None)

    xs = normal(4, 3)
    graph = original = rc.trace(fn, xs)
    for each in rc.passes.DEFAULT[1:]:
        graph = each(graph)
    assert (str(graph).count("= exp("), str(graph).count("= multiply(")) == (1, 0)
    found = rc.compile(original, passes=[exp_to_sin])(xs)
    assert_close(found, xs[0] + 2 * np.sin(xs).sum(0))


def test_results_that_nobody_uses_take_no_memory():
    def fn(x):
        return rc.scan(lambda c, _: (c + 1, c), x, length=100_000)[0]

    assert rc.jit(fn).program(normal(1000)).plan.arena.size < 20_000


def test_only_graphs_that_need_it_are_version_2():
    x = normal(3)
    assert str(rc.trace(np.cumsum, x)).startswith("refcomp 1\n")
    looped = rc.trace(lambda x: rc.scan(lambda c, x: (c + x, c), x[0], x), x)
    assert str(looped).startswith("refcomp 2\n")
    assert '"version": 2' in to_json(looped)


@pytest.mark.parametrize("run", [lambda fn, x: fn(x), rc.trace], ids=["plain", "traced"])
@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda x: rc.scan(lambda c, r: c + r, x[0], x), "must return a pair"),
        (lambda x: rc.scan(lambda c, r: (c[:1], None), x[0], x), r"c enters .* float32\[3\]"),
        (lambda x: rc.scan(lambda c, r: (c + np.ones(3), None), x[0], x), "leaves it as float64"),
        (lambda x: rc.scan(lambda c, r: ((c, c), None), x[0], x), "different structures"),
        (lambda x: rc.scan(lambda c, r: (c, None), x, x, length=2), "length is 2, r is 4"),
        (lambda x: rc.scan(lambda c, r: (c, None), x), "no xs or length"),
        (lambda x: rc.scan(lambda c, r: (c, None), x, 5), "length="),
        (lambda x: rc.scan(lambda c, r: (c, None), x, "abc"), "xs holds a str"),
        (lambda x: rc.while_loop(lambda c: c > 0, lambda c: c - 1, x), r"\.any\(\)"),
        (lambda x: rc.while_loop(lambda c: c[0, 0] < 9, lambda c: None, x), "and None"),
        (lambda x: rc.cond(x > 0, np.sin, np.cos, x), "the predicate must be one"),
    ],
)
def test_mistakes_are_refused_alike(run, fn, message):
    with pytest.raises(rc.TraceError, match=message):
        run(fn, normal(4, 3))


def test_what_only_tracing_can_refuse():
    def closed_over(x):
        total = x.copy()

        def step(c, row):
            total[0] = row
            return c, None

        return rc.scan(step, 0, x)

    with pytest.raises(rc.TraceError, match="writes to an array that it closes over"):
        rc.trace(closed_over, normal(4, 3))
    with pytest.raises(rc.TraceError, match=r"float32\[3\] in one branch and float32\[4,3\]"):
        rc.trace(lambda x: rc.cond(x[0, 0] > 0, lambda: x[0], lambda: x), normal(4, 3))


def test_a_body_that_counts_in_python_is_warned_of():
    def fn(x):
        count = 0

        def step(c, row):
            nonlocal count
            count += 1
            return c + count, None

        return rc.scan(step, x[0], x)[0]

    with pytest.warns(rc.TraceWarning, match="step changes count"):
        rc.trace(fn, normal(4, 3))


def test_carries_that_shift_along_are_each_copied_once():
    def fn(u):
        return rc.scan(lambda c, _: ((c[1], c[1][::-1] - c[0]), None), (u, u), length=5)[0]

    x = normal(50)
    agreed(fn, x)
    launches = rc.jit(fn).program(x).plan.launches
    in_loop = [x for x in launches if "/" in x.kernel and x.routine.stage.buffer.type.ndim]
    assert len(in_loop) == 3


def test_a_loop_over_a_range_fills_a_new_array():
    def fn(x):
        def step(out, i):
            out[i] = x[i : i + 2].sum()
            return out, None

        out = rc.numpy.ndarray(6, dtype=x.dtype)
        assert isinstance(out, rc.numpy.ndarray)
        out[0] = x[0]
        return rc.scan(step, out, range(5, 0, -1))[0]

    agreed(fn, normal(7))


def test_a_loop_whose_results_are_ignored_is_warned_of_and_the_advice_works():
    def clear(x):
        x[0] = 0
        return x

    def ignored(x):
        rc.cond(x.sum() > 0, clear, lambda x: x, x)

    def stored(x):
        x[...] = rc.cond(x.sum() > 0, clear, lambda x: x, x)

    x = np.ones(3)
    with pytest.warns(rc.TraceWarning, match=r"does nothing: .*rc\.cond"):
        rc.trace(ignored, x)
    rc.jit(stored)(x)
    assert x.tolist() == [0, 1, 1]
