"""No sequence of steps gives a wrong answer, and no refusal is made up."""

import functools
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import refcomp as rc
from refcomp import nn
from refcomp.difftest import judge
from refcomp.difftest.judging.rounding import ANY_ORDER
from refcomp.examples.catalogue import blur
from refcomp.ir.inputs import random_inputs
from refcomp.loops import Conflict, Race, lower, steps
from refcomp.loops.emit import evaluator
from refcomp.loops.emit.expand import expand
from refcomp.loops.emit.phases import phases

WEIGHTS = np.random.default_rng(0).standard_normal((7, 11), np.float32)
KERNELS = {
    "matmul": (np.matmul, "float32[5,7]", "float32[7,11]"),
    "dense": (lambda x, b: nn.relu(x @ WEIGHTS + b), "float32[5,7]", "float32[11]"),
    "two matmuls": (lambda a, b, c: a @ b @ c, "int32[3,5]", "int32[5,7]", "int32[7,5]"),
    "convolution": (
        lambda x, w: nn.conv2d(x, w, stride=2, padding=1),
        "float32[1,2,5,7]",
        "float32[3,2,3,3]",
    ),
    "pool": (lambda x: nn.max_pool2d(x, 3, stride=2, padding=1), "float32[1,3,7,5]"),
    "padded": (lambda x: np.pad(x, ((4, 1), (9, 6))).sum(axis=0), "int32[2,3]"),
    "sum": (lambda x: x.sum(axis=(0, 2)), "float32[5,3,13]"),
    "maximum": (lambda x: (x * 2).max(), "float64[7,11]"),
    "product": (lambda x: x.prod(axis=(1, 2)), "float32[3,5,3]"),
    "scan": (lambda x: np.cumsum(x, axis=1) + 1, "float32[3,13,5]"),
    "integer scan": (lambda x: np.cumsum(x, axis=0) * x.sum(axis=0), "int64[11,5]"),
    "softmax": (nn.softmax, "float32[7,13]"),
    "stencil": (blur, "float32[9,13]"),
}
STEPS = ["split", "reorder"] * 3 + ["fuse", "parallel", "vectorize", "vectorize_reduce", "unroll"]
STEPS += ["accumulate", "rfactor", "pack", "prefetch", "compute_at"]
SEEDS = range(10)
COMPILED = range(5)  # of the seeds; compiling takes most of the time


@functools.cache
def plain(kernel):
    function, *types = KERNELS[kernel]
    arrays = [np.zeros(t.shape, t.dtype) for t in map(rc.TensorType.parse, types)]
    return lower(rc.trace(function, *arrays))


def draw(nest, rng):
    """A step that names things which exist. Whether it is legal is left to chance."""
    step, stage = rng.choice(STEPS), rng.choice([s for s in nest.stages if s.loops])
    loops = [loop.name for loop in stage.loops]
    loop, reducing = rng.choice(loops), [x.name for x in stage.loops if x.reduces] or loops
    operand = rng.choice([load.buffer.name for load in stage.loads])
    match step:
        case "split":
            return step, loop, rng.choice([1, 2, 2, 3, 3, 4, 5, 8])
        case "reorder":
            return step, *rng.sample(loops, rng.randint(min(2, len(loops)), len(loops)))
        case "fuse":
            first = rng.randrange(max(len(loops) - 1, 1))
            return step, *loops[first : first + rng.choice([2, 2, 3])]
        case "vectorize_reduce":
            return "vectorize", rng.choice(reducing), True
        case "accumulate" | "rfactor":
            return step, rng.choice(reducing)
        case "pack":
            return step, operand, rng.choice([None, loop, loop])
        case "prefetch":
            return step, operand, loop
        case "compute_at" if operand in (s.name for s in nest.stages):
            return step, operand, loop
        case "compute_at":
            return draw(nest, rng)
    return step, loop


@functools.cache
def walk(kernel, seed):
    """Each attempt: the nest before it, the step, and the new nest or the refusal."""
    rng, nest, attempts = random.Random(f"{kernel} {seed}"), plain(kernel), []
    for _ in range(rng.randint(4, 12)):
        step, *args = draw(nest, rng)
        try:
            after = getattr(nest, step)(*args)
        except rc.ScheduleError as refusal:
            attempts.append((nest, (step, *args), refusal))
        else:
            attempts.append((nest, (step, *args), after))
            nest = after
    return attempts


def check_conflict(nest, step, conflict):
    """From the printed indices and the evaluator alone, with no help from `legality`."""
    stage = next(stage for stage in nest.stages if stage.name == conflict.stage)
    zeros = dict.fromkeys(nest.loops, 0)
    first, second = {**zeros, **conflict.first}, {**zeros, **conflict.second}
    assert first != second
    written = []
    for point in (first, second):
        assert all(0 <= n < nest.loop(name).extent for name, n in point.items())
        assert all(eval(str(guard), {}, point) >= 0 for guard in stage.guards)
        written.append(tuple(eval(str(part), {}, point) for part in stage.index))
    if stage.reduction.running:  # the two share the total, which each then stores in its own place
        assert sum(a != b for a, b in zip(*written, strict=True)) == 1
    else:
        assert written == [conflict.element] * 2
    if step[0] == "reorder":
        before = [loop.name for loop in stage.loops]
        moved = iter(step[1:])
        after = [next(moved) if name in step[1:] else name for name in before]
        assert [first[name] for name in before] < [second[name] for name in before]
        assert [first[name] for name in after] > [second[name] for name in after]
    else:
        stages = nest.stages
        for name in nest.loops:
            stages = steps.mark(stages, name, kind="parallel" if name == step[1] else "serial")
        with pytest.raises(Race):
            replace(nest, stages=stages).evaluate(*random_inputs(nest.graph))


def check(kernel, seed, compiled):
    nest = plain(kernel)
    inputs = random_inputs(nest.graph, seed)

    def agrees(result):
        difference = judge(nest.graph, inputs, result, ANY_ORDER)
        assert difference is None, f"{kernel} {seed}: {'.'.join(nest.steps)}\n{difference}"

    for before, step, outcome in walk(kernel, seed):
        if isinstance(outcome, Conflict):
            check_conflict(before, step, outcome)
        elif not isinstance(outcome, rc.ScheduleError):
            nest = outcome
            agrees(nest.evaluate(*inputs))
    assert nest.cost().stores >= 1
    if compiled:
        agrees(rc.compile(nest, threads=3)(*inputs))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.slow
def test_each_step_is_refused_or_right(kernel):
    for seed in SEEDS:
        check(kernel, seed, seed in COMPILED)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.slow
def test_expanding_keeps_the_meaning(kernel, monkeypatch):
    """The evaluator runs what would be compiled, which is far quicker than compiling it."""
    monkeypatch.setattr(evaluator, "phases", lambda s: [(a, expand(b)) for a, b in phases(s)])
    for seed in range(40):
        nests = [x for _, _, x in walk(kernel, seed) if isinstance(x, rc.loops.Nest)]
        for nest in nests[-1:]:
            inputs = random_inputs(nest.graph, seed)
            assert not judge(nest.graph, inputs, nest.evaluate(*inputs), ANY_ORDER), nest.steps


def test_most_steps_are_accepted_and_every_kind_is_compiled():
    attempts = [x for kernel in KERNELS for seed in SEEDS for x in walk(kernel, seed)]
    outcomes = Counter(type(outcome) for _, _, outcome in attempts)
    assert outcomes[rc.loops.Nest] > 0.7 * len(attempts)
    refused = {step[0] for _, step, outcome in attempts if isinstance(outcome, Conflict)}
    assert refused == {"parallel", "vectorize", "rfactor", "reorder"}
    compiled = [
        outcome.steps[-1]
        for kernel in KERNELS
        for seed in COMPILED
        for _, _, outcome in walk(kernel, seed)
        if isinstance(outcome, rc.loops.Nest)
    ]
    assert {step.partition("(")[0] for step in compiled} == set(STEPS) - {"vectorize_reduce"}
    assert any("reduce=True" in step for step in compiled)
