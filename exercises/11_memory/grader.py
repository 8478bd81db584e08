import functools
import itertools
from numbers import Integral

import numpy as np

import refcomp as rc
from refcomp.course import expect, part, showing
from refcomp.course.cases import check_compiled, pick
from refcomp.course.plugs import memory_stage
from refcomp.course.references import arena_size
from refcomp.plan import Lifetime

FORBIDDEN = ("refcomp.plan.memory", "refcomp.course.references")


def spell(buffers, after):
    lines = [f"{b.name}: {b.nbytes} bytes, steps {list(b.steps)}" for b in buffers]
    return "\n".join([*lines, f"after = {[list(waits) for waits in after]}"])


def checked(place, buffers, after):
    @functools.cache
    def ordered(i, j):
        return any(k == i or ordered(i, k) for k in after[j])

    with showing("given", spell(buffers, after)):
        offsets = place(list(buffers), list(after))
        expect(isinstance(offsets, dict), f"it returned {offsets!r:.60}, not a dict")
        for b in buffers:
            at = offsets.get(b.name)
            aligned = isinstance(at, Integral) and at >= 0 and at % 64 == 0
            expect(aligned, f"the offset of {b.name} is {at}, not a multiple of 64 from 0 up")
        for a, b in itertools.combinations(buffers, 2):
            if -b.nbytes < offsets[b.name] - offsets[a.name] < a.nbytes:
                a, b = sorted((a, b), key=lambda buffer: min(buffer.steps))
                for i, j in itertools.product(a.steps, b.steps):
                    expect(
                        ordered(i, j),
                        f"{a.name} at {offsets[a.name]} overlaps {b.name} at {offsets[b.name]}, "
                        f"but launch {j} of {b.name} does not wait for launch {i} of {a.name}",
                    )
    return offsets


def check_packing(place, rng, streams):
    results = []
    for count in sorted([2, 3, 4, 6, 8, 12, 16] * 30):
        lane = rng.integers(streams, size=count + 3)
        after = [[j for j in range(i) if lane[j] == lane[i]][-1:] for i in range(count + 3)]
        buffers = []
        for i in range(count):
            readers = sorted({i + pick(rng, (1, 1, 2, 3)) for _ in range(pick(rng, (1, 2)))})
            buffers.append(Lifetime(f"b{i}", pick(rng, (40, 64, 200, 500, 1000)), [i, *readers]))
            for reader in readers:
                after[reader] = sorted({*after[reader], i})
        offsets, ours = checked(place, buffers, after), arena_size(buffers, after)
        mine = max(offsets[b.name] + b.nbytes for b in buffers)
        text = f"{offsets} takes {mine} bytes, where {ours} will do, for\n{spell(buffers, after)}"
        results.append((mine, ours, text))
    over = sum(mine for mine, _, _ in results) / sum(ours for _, ours, _ in results) - 1
    with showing("for example", next((t for mine, ours, t in results if mine > ours), "")):
        expect(over <= 0.03, f"in all, your arenas are {over:.1%} larger than ours")


@part("An arena for one stream", 3)
def one_stream(work, rng):
    check_packing(work.place, rng, 1)


@part("An arena for several streams", 3)
def several_streams(work, rng):
    check_packing(work.place, rng, 3)


def least_peak(operands):
    """Try every order, sharing the work among those that have run the same ops."""

    @functools.cache
    def rest(done):
        alive = len(done) - sum(len(operands[name]) for name in done)
        ready = [n for n in operands if n not in done and done.issuperset(operands[n])]
        return max(alive + 1, min(rest(done | {n}) for n in ready)) if ready else 0

    return rest(frozenset())


def trees(rng):
    for count in sorted([*range(2, 12)] * 15):
        operands = {"v0": []}
        for n in range(1, count):
            reader = pick(rng, [name for name, read in operands.items() if len(read) < 3])
            operands[reader].insert(rng.integers(3), f"v{n}")
            operands[f"v{n}"] = []
        yield operands
    # Random trees seldom show that a result is held while its siblings are computed.
    for first in ([8, 1], [1, 8]):
        reads = {0: first, 1: [2, 3], 2: [6, 5], 3: [7, 4], 8: [9, 10]}
        yield {f"v{n}": [f"v{m}" for m in reads.get(n, [])] for n in range(11)}


@part("An order that needs less memory", 2)
def ordering(work, rng):
    for operands in trees(rng):
        with showing(f"with root='v0' and {operands=}"):
            names = work.order({name: list(read) for name, read in operands.items()}, "v0")
            expect(sorted(names) == sorted(operands), f"{names} does not list each op once")
            alive, peak = set(), 0
            for name in names:
                expect(alive.issuperset(operands[name]), f"{names} runs {name} before an operand")
                peak, alive = max(peak, len(alive) + 1), alive - set(operands[name]) | {name}
            best = least_peak(operands)
            expect(peak == best, f"{names} has {peak} buffers alive at once, where {best} will do")


@part("Your planner in the compiler", 2)
def pipeline(work, rng):
    def chain(x):
        for _ in range(6):
            x = x + x
        return x

    stage = memory_stage(lambda buffers, after: checked(work.place, buffers, after))
    graph = rc.trace(chain, np.ones(16, "float32"))
    size = check_compiled(graph, rng, fuse=False, stages={"plan": stage}).plan.arena.size
    expect(size <= 128, f"a chain of 64-byte buffers takes {size} bytes, where 128 will do")
