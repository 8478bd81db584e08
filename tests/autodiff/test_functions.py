"""`grad`, `value_and_grad` and `vjp`, as people call them."""

import pickle
from collections import namedtuple

import numpy as np
import pytest

import refcomp as rc
from refcomp.ops import call
from tests.support import assert_close, assert_same, normal

pytestmark = pytest.mark.filterwarnings("error::refcomp.TraceWarning")
X = np.array([0.5, -1.0, 2.0])


def of_sum(fn):
    return rc.grad(lambda *args: fn(*args).sum())


def conv(x, w):
    return call("conv", x[None, None], w[None, None], stride=(3,), padding=((1, 1),), dilation=(1,))


KNOWN = [
    (np.max, [1, 7, 7, 2], [0, 0.5, 0.5, 0]),
    (lambda x: np.where(x > 0, np.sqrt(np.where(x > 0, x, 1)), 3 * x), [-1, 4], [3, 0.25]),
    (lambda x: np.where(x > 0, np.sqrt(x), 3 * x), [-1, 4], [np.nan, 0.25]),
    (lambda x: x[[2, 0, 2, -1]] * np.array([1, 10, 100, 1000]), [1, 2, 3], [10, 0, 1101]),
    (lambda w: np.arange(1, 7).reshape(3, 1, 2) @ w, [[1], [1]], [[9], [12]]),
    (lambda x: conv(x, np.array([1.0, 10, 100])), range(1, 7), [10, 100, 1, 10, 100, 0]),
    (lambda w: conv(np.arange(1.0, 7), w), [1, 10, 100], [3, 5, 7]),
    (rc.nn.relu, [-1, 0, 1], [0, 0, 1]),
    (abs, [-1, 0, 1], [-1, 0, 1]),
    (lambda x: np.maximum(x, 0), [-1, 0, 1], [0, 0.5, 1]),
    (lambda x: np.clip(x, 0, 1), [-1, 0, 0.5, 1, 2], [0, 1, 1, 1, 0]),
    (np.linalg.norm, [0, 0], [0, 0]),
    (np.std, [3, 3], [0, 0]),
    (lambda x: x**0 + x**1 + x**2, [0, -1], [1, -1]),
    (lambda x: 0.0**x, [0, 2], [0, 0]),
    (lambda x: np.logaddexp(0, x), [0], [0.5]),
    (rc.nn.sigmoid, [-1000, 1000], [0, 0]),
    (lambda x: rc.nn.max_pool2d(x.reshape(1, 2, 3), 2, 1), [1, 5, 5, 5, 0, 5], [0, 2, 0, 0, 0, 0]),
    (lambda x: np.floor(x) + x.astype(int) + x, [1.5], [1]),
]


def test_known_gradients_on_both_paths():
    def every(inputs):
        return [of_sum(fn)(x) for (fn, *_), x in zip(KNOWN, inputs, strict=True)]

    inputs = [np.array(x, float) for _, x, _ in KNOWN]
    for run in (every, rc.jit(every)):
        for found, (*_, expected) in zip(run(inputs), KNOWN, strict=True):
            np.testing.assert_array_equal(found, expected)


def test_gradients_nest_as_their_arguments_do():
    Layer = namedtuple("Layer", "w b")
    params = {"layers": [Layer(X.astype("float32"), None)], "scale": 2.0, "unused": X}

    def loss(name, params, x, *, power):
        return (params["layers"][0].w * x**power).sum() * params["scale"], {"name": name, "x": x}

    (value, aux), (d, dx) = rc.value_and_grad(loss, (1, -1), has_aux=True)("a", params, X, power=1)
    assert value == 10.5 and aux["name"] == "a"
    assert_same(aux["x"], X)
    assert_same(d["layers"][0].w, (2 * X).astype("float32"))
    assert d["layers"][0].b is None and d["scale"] == 5.25
    assert_same(d["unused"], np.zeros(3))
    assert_same(dx, 2 * X)


def cubes(x):
    return (x**3).sum()


def test_jit_in_either_order():
    inside, outside = rc.grad(rc.jit(cubes)), rc.jit(rc.grad(cubes))
    for fn in (inside, outside, pickle.loads(pickle.dumps(outside))):
        assert_close(fn(X), 3 * X**2)
    assert len(inside.program(X).graph.nodes) == len(outside.program(X).graph.nodes) == 1


def test_higher_order_and_closures():
    assert_close(rc.grad(rc.grad(rc.grad(np.sin)))(1.0), -np.cos(1.0), 1e-15)
    assert rc.grad(lambda x: x * rc.grad(lambda y: x + y)(x))(3.0) == 1
    assert rc.grad(lambda x: rc.grad(lambda y: x * y * y)(x))(3.0) == 12
    assert rc.grad(lambda a, b: a * b * b, (0, 1, 0))(2.0, 3.0) == (9, 12, 9)


def test_a_constant_argument_is_not_read_as_a_constant():
    with pytest.raises(rc.TraceError):
        rc.grad(lambda x: x * float(x))(2.0)
    assert_same(rc.interpret(rc.trace(lambda y: rc.grad(cubes)(X) * y, X), X), 3 * X**3)


def test_writes_reach_the_caller():
    def loss(x, seen):
        x[0] = x[1] * x[2]
        seen += x
        return (x * x).sum()

    def closing_over(x, seen):
        return rc.grad(lambda x: loss(x, seen))(x)

    for fn in (rc.grad(loss), rc.jit(closing_over)):
        x, seen = X.copy(), np.ones(3)
        assert_close(fn(x, seen), np.array([0.0, -10, 8]))
        assert x.tolist() == [-2, -1, 2] and seen.tolist() == [-1, 0, 3]


def test_gradients_are_arrays_of_their_own():
    def step(a, b):
        da, db = rc.grad(lambda a, b: ((a + b) ** 2).sum(), (0, 1))(a, b)
        da *= 0
        return db

    assert_same(rc.interpret(rc.trace(step, X, X), X, X), 4 * X)


def test_vjp():
    def fn(x, a):
        return {"p": x * x * a, "n": x.argmax()}, "aux"

    x = X.copy()
    y, pullback, aux = rc.vjp(fn, x, 2.0, has_aux=True)
    x[:] = 0
    assert aux == "aux" and y["n"] == 2
    for run in (pullback, rc.jit(pullback)):
        dx, da = run({"n": 0, "p": np.ones(3)})
        assert dx.tolist() == [2, -4, 8] and da == 5.25
    with pytest.raises(rc.TraceError, match=r"float64\[3\], but its gradient has shape \(2,\)"):
        pullback({"n": 0, "p": np.ones(2)})


def test_a_pullback_in_a_loop_gives_the_jacobian():
    def jacobian(x):
        pullback = rc.vjp(lambda x: np.cumsum(x * x), x)[1]
        return rc.scan(lambda _, row: (None, pullback(row)[0]), None, np.eye(3))[1]

    assert_close(rc.interpret(rc.trace(jacobian, X), X), np.tril(np.tile(2 * X, (3, 1))))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rc.grad(cubes)(np.arange(3)), "by x, whose dtype is int"),
        (lambda: rc.grad(cubes)(2), "by x, whose dtype is int"),
        (lambda: rc.grad(lambda p: p["w"])({"w": 1.0, "act": "relu"}), "p.act, which is a str"),
        (lambda: rc.grad(np.sin)(X), r"sin returns float64\[3\]"),
        (lambda: rc.grad(np.argmax)(X), r"returns int64\[\]"),
        (lambda: rc.grad(lambda x: None)(X), "returns None"),
        (lambda: rc.grad(lambda x: (x.sum(), x))(X), "has_aux=True"),
        (lambda: rc.grad(cubes, has_aux=True)(X), "must return a pair"),
        (lambda: rc.grad(cubes)(x=X), "by position"),
        (lambda: rc.grad(cubes, "x"), "argnums must be"),
        (lambda: rc.grad(rc.trace(cubes, X)), "rc.autodiff.gradient"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(rc.RefcompError, match=message):
        call()


def test_names_and_source_lines():
    def loss(w, x):
        hidden = np.tanh(x @ w)
        return hidden.sum()

    graph = rc.trace(rc.grad(loss), normal(3, 2), normal(4, 3))
    lines = {node.name: node.origins[0] for node in graph.nodes}
    assert "return hidden.sum()" in lines["d_hidden"]
    assert "np.tanh(x @ w)" in lines["d_w"]
    assert [node.op for node in graph.nodes].count("matmul") == 2  # none for x
    assert rc.parse(str(graph)) == graph


def test_an_op_of_ones_own():
    cube = rc.define_op("cube_by_formula", lambda x, scale: scale * x**3)
    rounded = rc.define_op("rounded", np.rint, gradient=lambda g, y, x: g)
    stopped = rc.define_op("stopped", lambda x: x, gradient=lambda g, y, x: None)
    assert_close(of_sum(lambda x: cube(x, scale=2) + rounded(x) + stopped(x))(X), 6 * X**2 + 1)
    short = rc.define_op("short", np.add, gradient=lambda g, y, a, b: g)
    with pytest.raises(rc.GraphError, match="for each of its 2 operands"):
        of_sum(short)(X, X)
    cut = rc.define_op("cut", np.sin, gradient=lambda g, y, x: g[:2])
    with pytest.raises(rc.GraphError, match=r"cut gives shape \(2,\)"):
        of_sum(cut)(X)


def test_dynamic_lengths():
    def loss(p, ids):
        x = p["table"][ids]
        x = np.concatenate([x, x[::-1]]).cumsum(0) * 0.3
        weights = rc.nn.softmax(x @ x.T)
        h, ys = rc.scan(lambda h, row: (np.tanh(h @ p["w"] + row), h), x.mean(0), weights @ x)
        return (rc.nn.layer_norm(ys)[1:] ** 3).mean() + h.sum() + x.max()

    p = {"table": normal(5, 3, dtype=float), "w": normal(3, 3, dtype=float)}
    compiled = rc.jit(rc.grad(loss), shapes={"ids": (rc.Dim("n", max=9),)})
    for ids in (np.array([1, 4, 1, 0, 2]), np.array([3, 2])):
        for name, expected in rc.grad(loss)(p, ids).items():
            assert_close(compiled(p, ids)[name], expected, 1e-9)


@pytest.mark.parametrize(("groups", "axis"), [(1, 0), (2, 0), (2, 2)])
def test_a_convolution_with_a_dynamic_axis(groups, axis):
    def loss(x, w):
        y = rc.nn.conv2d(x, w, stride=(1, 2), padding=(2, 1), dilation=(2, 1), groups=groups)
        return (y**2).sum()

    x, w = normal(3, 2, 3, 4), normal(4, 2 // groups, 3, 1)
    shape = [rc.Dim("n", max=5) if n == axis else extent for n, extent in enumerate(x.shape)]
    gradient = rc.grad(loss, (0, 1))
    compiled = rc.jit(gradient, shapes={"x": shape})
    for found, expected in zip(compiled(x, w), gradient(x, w), strict=True):
        assert_close(found, expected)


def test_a_window_along_a_dynamic_axis_is_refused():
    x = rc.TensorType((1, 1, rc.Dim("n", max=9) + 2, 4))
    with pytest.raises(rc.Unsupported, match=r"differentiate max_pool .* dynamic axis"):
        rc.trace(of_sum(lambda x: rc.nn.max_pool2d(x, 2)), x)
