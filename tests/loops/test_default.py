"""Default schedules for every vector width, on awkward shapes, whatever the host is."""

import numpy as np
import pytest

import refcomp as rc
from refcomp import nn
from refcomp.loops import Target
from refcomp.loops.stage import loops_down_to
from tests.support import assert_close, both_paths, normal

TARGETS = [Target(4, 32, threads=3), Target(8, 16, threads=2), Target(16, 32, threads=7)]
W = normal(301, 277)
CASES = {
    "weights": (lambda x: nn.gelu(x @ W + W[0]), (2, 27, 301)),
    "matmul": (lambda a, b: a @ b.T, (53, 70), (45, 70)),
    "gram": (lambda x: x @ x.T, (53, 70)),
    "many rows": (lambda a, b: a @ b, (701, 33), (33, 83)),
    "one row": (lambda x: x @ W, (301,)),
    "one column": (lambda a, v: a @ v, (131, 301), (301,)),
    "attention": (lambda q, k, v: nn.softmax(q @ k.mT / 5) @ v, *[(3, 211, 20)] * 3),
    "conv": (lambda x: nn.conv2d(x, normal(21, 37, 3, 3), stride=2, padding=1), (2, 37, 13, 11)),
    "grouped": (lambda x: nn.conv2d(x, normal(24, 3, 3, 3), groups=2), (1, 6, 23, 17)),
    "depthwise": (
        lambda x: nn.conv2d(x, normal(19, 1, 3, 3), padding=1, groups=19),
        (2, 19, 15, 9),
    ),
    "pool": (lambda x: nn.max_pool2d(x, 3, 2, 1), (2, 19, 33, 31)),
    "layer norm": (lambda x, y: nn.layer_norm(x + y), (67, 301), (67, 301)),
    "columns": (lambda x: nn.softmax(x, axis=0), (301, 131)),
    "total": (lambda x: x / np.abs(x).sum(), (100_003,)),
    "tall": (lambda x: x.var(0), (40_001, 3)),
    "transpose": (lambda x, y: y + x.T, (211, 173), (173, 211)),
    "turned": (lambda x: np.pad(x, 1).transpose(0, 2, 1) + np.zeros((5, 47, 39), "f"), (3, 37, 45)),
    "stencil": (lambda x: np.diff(np.diff(np.exp(x), axis=0), 2, axis=0), (203, 171)),
    "scan": (lambda x: np.cumsum(x, 0) * 2, (211, 173)),
}


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: f"{target.lanes} lanes")
@pytest.mark.parametrize("case", CASES)
def test_default_schedules_agree_with_the_interpreter(case, target):
    fn, *shapes = CASES[case]
    inputs = [normal(*shape, seed=n) for n, shape in enumerate(shapes)]
    expected, found = both_paths(fn, *inputs, target=target)
    assert_close(found, expected, 3e-6)


@pytest.mark.parametrize("target", TARGETS)
def test_the_register_tile_is_chosen_from_the_target(target):
    graph = rc.trace(np.matmul, normal(384, 384), normal(384, 384))
    nest = rc.loops.default_schedule(rc.loops.lower(graph), target)
    extents = {loop.kind: loop.extent for loop in nest.stages[-1].loops}
    vectors, rest = divmod(extents["vector"], target.lanes)
    assert rest == 0
    assert target.registers // 2 <= extents["unrolled"] * vectors < target.registers


@pytest.mark.parametrize("case", ["attention", "layer norm", "stencil"])
def test_producers_are_computed_inside_their_consumer(case):
    fn, *shapes = CASES[case]
    nest = rc.loops.lower(rc.trace(fn, *(normal(*shape) for shape in shapes)))
    stages = rc.loops.default_schedule(nest, TARGETS[1]).stages
    assert len(stages) > 1
    assert [stage.name for stage in stages if stage.inside is None] == ["out"]


def test_what_surrounds_a_scan_is_still_vectorised():
    nest = rc.loops.lower(rc.trace(lambda x: np.exp(np.cumsum(np.tanh(x))), normal(999)))
    stages = rc.loops.default_schedule(nest, TARGETS[1]).stages
    assert [any(x.kind == "vector" for x in stage.loops) for stage in stages] == [True, False, True]


@pytest.mark.parametrize("target", [Target(4, 16, 2), Target(8, 16, 2), Target(16, 32, 2)])
def test_attention_packs_its_keys_once_for_each_block_of_rows(target):
    q = np.zeros((12, 256, 64), np.float32)
    graph = rc.trace(lambda q, k, v: rc.nn.softmax(q @ k.transpose(0, 2, 1)) @ v, q, q, q)
    stages = rc.loops.default_schedule(rc.loops.lower(graph), target).stages
    copy = next(stage for stage in stages if stage.name.startswith("k") and "packed" in stage.name)
    block, *inner = loops_down_to(stages, copy.inside)
    assert block.kind == "parallel"
    assert all(loop.name in copy.loads[0].names for loop in inner)
