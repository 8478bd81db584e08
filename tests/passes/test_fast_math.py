import numpy as np
import pytest

import refcomp as rc
from refcomp.passes import DEFAULT, FAST_MATH
from refcomp.passes.fast_math import attention, convolution

RNG = np.random.default_rng(0)


def normal(*shape, dtype="f"):
    return RNG.standard_normal(shape).astype(dtype)


def rewritten(graph):
    for function in (*DEFAULT, *FAST_MATH):
        graph = function(graph)
    return graph


def ops(graph):
    return [node.op for node in graph.nodes]


@pytest.mark.parametrize("tile", [2, 4])
@pytest.mark.parametrize("padding", [0, 1, 2])
@pytest.mark.parametrize("kind", ["normal", "positive", "one tap", "alternating", "float64"])
def test_winograd_keeps_its_bound(monkeypatch, tile, padding, kind):
    monkeypatch.setattr(convolution, "best_tile", lambda node: node.op == "conv" and tile)
    x, w = normal(2, 5, 9, 14), normal(7, 5, 3, 3)
    if kind == "positive":
        x, w = abs(x) + 100, abs(w)
    elif kind == "one tap":
        w = np.where(RNG.integers(45, size=(7, 1, 1, 1)) == np.arange(45).reshape(5, 3, 3), w, 0)
    elif kind == "alternating":
        x = np.sign(x) * np.float32(1.1)
    elif kind == "float64":
        x, w = x.astype(float), w.astype(float)
    graph = rc.trace(lambda x: rc.nn.conv2d(x, w, padding=padding), x)
    fast = rewritten(graph)
    assert "conv" not in ops(fast)
    assert abs(rc.interpret(fast, x) - rc.interpret(graph, x)).max() <= convolution.error_bound(
        x, w
    )


@pytest.mark.parametrize(
    ("channels", "side", "options", "tile"),
    [
        (64, 56, {}, 4),
        (256, 14, {}, 4),
        (512, 7, {}, 2),
        (3, 56, {}, None),
        (64, 56, {"stride": 2}, None),
        (64, 56, {"dilation": 2}, None),
    ],
)
def test_the_tile_follows_the_layer(channels, side, options, tile):
    w = np.zeros((max(channels, 16), channels, 3, 3), "f")
    image = rc.TensorType((1, channels, side, side))
    graph = rc.trace(lambda x: rc.nn.conv2d(x, w, padding=1, **options), image)
    assert convolution.best_tile(graph.nodes[-1]) == tile


def two_layers(batch):
    first, second, bias = normal(32, 32, 3, 3), normal(32, 32, 3, 3), normal(32, 1, 1)

    def block(x):
        hidden = np.maximum(rc.nn.conv2d(x, first, padding=1) + bias, 0)
        return rc.nn.conv2d(hidden, second, padding=1) + x

    return rc.trace(block, rc.TensorType((batch, 32, 11, 14)))


@pytest.mark.parametrize("batch", [1, rc.Dim("n", max=3)])
def test_compiled_winograd_passes_every_level(batch):
    report = rc.check(two_layers(batch), normal(1, 32, 11, 14), fast_math=True)
    assert report.ok, report
    assert "winograd" in report.agreed


def test_winograd_is_judged_on_a_batch_of_none():
    graph = two_layers(rc.Dim("n", max=3))
    nothing = np.zeros((0, 32, 11, 14), np.float32)
    assert convolution.error_bound(nothing, normal(4, 32, 3, 3)) == 0
    assert rc.check(graph, nothing, fast_math=True).ok


def test_nothing_is_rewritten_by_default():
    stages = []
    rc.compile(rc.trace(np.exp, normal(3)), hook=lambda stage, _: stages.append(stage))
    assert not {function.__name__ for function in FAST_MATH} & set(stages)
    assert "conv" in ops(rc.passes.decompose(two_layers(1)))


def test_a_wrong_transform_is_blamed(monkeypatch):
    right = convolution.TRANSFORMS[4]
    monkeypatch.setitem(convolution.TRANSFORMS, 4, right._replace(weights=right.weights * 1.001))
    report = rc.check(two_layers(1), normal(1, 32, 11, 14), fast_math=True)
    assert report.stage == "winograd"
    assert report.difference.op == "conv"


@pytest.mark.parametrize("keys", [512, 600])
def test_online_softmax_is_one_kernel_and_survives_masked_blocks(monkeypatch, keys):
    monkeypatch.setattr(attention, "LEAST_KEYS", 512)
    visible = np.arange(keys) <= 30 * np.arange(13)[:, None]
    arrays = normal(2, 13, 16), normal(2, keys, 16) * 5, normal(2, keys, 24)
    graph = rc.trace(
        lambda q, k, v: rc.nn.softmax(np.where(visible, q @ k.mT, -np.inf)) @ v, *arrays
    )
    report = rc.check(graph, *arrays, fast_math=True)
    assert report.ok, report
    assert "online_softmax" in report.agreed
    (kernel,) = rc.passes.fuse(rewritten(graph)).nodes
    assert kernel.attrs["reason"]
    assert ops(kernel.attrs["body"]).count("matmul") == 2


def test_a_row_that_is_all_masked_is_still_nan():
    with np.errstate(invalid="ignore"):
        found = attention.in_blocks(np.full((1, 5), -np.inf), np.ones((5, 2)), 2)
    assert np.isnan(found).all()


def test_siblings_become_one_product():
    weights, biases = [normal(8, n) for n in (3, 5, 4, 2)], [normal(n) for n in (3, 5)]

    def heads(x):
        a, b, c, d = (x @ w for w in weights)
        return -(a + biases[0]), np.tanh(biases[1] + b), -c, d * 2

    x = normal(2, 3, 8)
    graph = rc.trace(heads, x)
    fast = rewritten(graph)
    assert ops(fast).count("matmul") == 2  # those with a bias, and those with none
    assert rc.check(graph, x, against=fast)
