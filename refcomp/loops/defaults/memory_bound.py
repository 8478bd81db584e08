"""Memory-bound schedules, for stages that use each element about once: maps, reductions and pools.

Memory is what limits them. So the loops are put in memory's order, one of them becomes a vector,
and producers are computed inside the outer ones, to be used while they are still in the cache.
That is the plain strategy. Four others are each for a case where it goes wrong:

    strategy        the case                                   the technique
    rows            anything else                              vectorisation; producers row by row
    strips          the producers' rows are too long           strip mining
    bands           neighbouring rows share a producer's rows  overlapped tiling
    squares         an operand is transposed in memory         a blocked transpose
    partial_totals  too few results to share among threads     a two-stage parallel reduction

>>> import numpy as np, refcomp as rc
>>> def strategy(fn, *shape):
...     nest = rc.loops.lower(rc.trace(fn, np.ones(shape, "f")))
...     choices = rc.loops.default_schedule(nest, rc.loops.Target()).choices
...     return next(choice.value for choice in choices if choice.name == "strategy")
>>> strategy(rc.nn.softmax, 64, 100)
'rows'
>>> strategy(lambda x: rc.nn.softmax(x, axis=0), 100, 4000)
'strips'
>>> strategy(lambda x: (p := np.exp(x))[1:] + p[:-1], 200, 200)
'bands'
>>> strategy(lambda x: x + x.T, 200, 200)
'squares'
>>> strategy(np.sum, 100_000)
'partial_totals'
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from refcomp.ir.integers import ceil_div, round_up
from refcomp.loops.defaults.producers import has_halo, shared_loops
from refcomp.loops.defaults.scheduler import (
    Scheduler,
    distance,
    even_size,
    reduction_loops,
    spatial_loops,
)
from refcomp.loops.history import Choice
from refcomp.loops.stage import Load, Stage, find_loop

FEW_TOTALS = 4  # totals, or vectors of them: fewer are not enough to share among threads
NEAR = 4  # elements; lanes that are this close still come from the same few cache lines
TERMS_IN_A_TURN = 1024  # of a partial total along a dynamic axis
LEAST_SQUARE_SIDE = 8
LEAST_SQUARES = 4  # an array of fewer stays in the cache whichever way it is read


@dataclass(frozen=True)
class Loops:
    """A stage's loops in memory's order, outermost first."""

    stage: Stage
    spatial: list[str]
    reducing: list[str]
    shared: list[str]  # the spatial loops that it can share with its producers

    @property
    def ordered(self) -> bool:
        return self.stage.reduction is not None and self.stage.reduction.ordered

    def rows(self, vector: str) -> list[str]:
        """The spatial loops but for the vector's."""
        return [loop for loop in self.spatial if loop != vector]

    def shared_rows(self, vector: str) -> list[str]:
        return [loop for loop in self.rows(vector) if loop in self.shared]

    def other_rows(self, vector: str) -> list[str]:
        return [loop for loop in self.rows(vector) if loop not in self.shared]


@dataclass(frozen=True)
class MemoryBoundChoices:
    vector: Choice[str]
    """The loop that the vectors run along."""
    width: Choice[int]
    """Its lanes."""
    strategy: Choice[str]
    parallel: Choice[bool]
    terms_per_block: Choice[int] | None
    """Only for a sum that may be reordered."""


def schedule_memory_bound(scheduler: Scheduler, name: str) -> None:
    loops = _in_memory_order(scheduler, scheduler.stage(name))
    choices = choose_memory_bound(scheduler, loops)
    if choices is None:
        return
    if choices.strategy.value == "partial_totals":  # its two stages then make their own choices
        scheduler.record(choices.strategy)
    else:
        scheduler.record(*vars(choices).values())
    STRATEGIES[choices.strategy.value](scheduler, loops, choices)


def _in_memory_order(scheduler: Scheduler, stage: Stage) -> Loops:
    """The spatial loops, then the reduction loops, each as few and as long as they can be."""
    spatial, reducing = spatial_loops(stage), reduction_loops(stage)
    shared = shared_loops(scheduler.nest.stages, stage)
    if stage.reduction and not stage.reduction.ordered and (main := _main_load(stage)):
        reducing.sort(key=lambda loop: -distance(main, loop))
    scheduler.reorder(*spatial, *reducing)
    if not scheduler.producers(stage):  # a fused loop would hide which part of them it needs
        spatial = scheduler.fuse_contiguous(stage.name, spatial)
        reducing = scheduler.fuse_contiguous(stage.name, reducing)
    return Loops(scheduler.stage(stage.name), spatial, reducing, shared)


def _main_load(stage: Stage) -> Load | None:
    """The load that most loops move, and so the one that brings in most bytes."""
    loads = [instruction for instruction in stage.body if isinstance(instruction, Load)]
    return max(loads, key=lambda load: len(load.names), default=None)


# Choosing


def choose_memory_bound(scheduler: Scheduler, loops: Loops) -> MemoryBoundChoices | None:
    """None if no loop can be a vector, which leaves nothing to choose."""
    stage = loops.stage
    vector = _choose_vector(scheduler, loops)
    if vector is None:
        return None
    width = _choose_width(scheduler, stage)
    reasons = dict(_strategies_that_apply(scheduler, loops, vector.value, width.value))
    best = next(iter(reasons))
    strategy = scheduler.choose(stage, "strategy", best, reasons[best], among=reasons)
    terms = None
    if stage.reduction and stage.reduction.merge == "add" and not loops.ordered:
        count, most = scheduler.extent(*loops.reducing), scheduler.heuristics.sum_terms
        lanes = width.value if vector.value in loops.reducing else 1
        terms = scheduler.choose_terms_per_block(stage, count, most, lanes)
    return MemoryBoundChoices(vector, width, strategy, scheduler.choose_parallel(stage), terms)


def _choose_vector(scheduler: Scheduler, loops: Loops) -> Choice[str] | None:
    """A vector should run along the array that is in main memory, not one in a local buffer."""
    stage, main = loops.stage, _main_load(loops.stage)
    candidates = loops.spatial[::-1]
    if not loops.ordered:
        candidates += loops.reducing[-1:]
    if not candidates:
        return None
    is_local_copy = stage.inside is not None and len(stage.code) == 1
    if main and (loops.reducing or is_local_copy):
        # A distance of 0 means that the loop does not move the load at all.
        loop = min(candidates, key=lambda loop: distance(main, loop) or math.inf)
        reason = f"it reads {main.buffer.name} most nearly in order"
    else:
        loop, reason = candidates[0], "it writes the result in order"
    return scheduler.choose(stage, "vector", loop, reason, among=candidates)


def _choose_width(scheduler: Scheduler, stage: Stage) -> Choice[int]:
    buffers = [stage.buffer, *(load.buffer for load in stage.loads)]
    lanes = min(scheduler.target.lanes_of(buffer.type.dtype) for buffer in buffers)
    heuristics = scheduler.heuristics
    registers = heuristics.reduction_vectors if stage.reduction else heuristics.map_vectors
    reason = f"{registers} registers of {lanes} lanes hide each other's latency"
    return scheduler.choose(stage, "width", registers * lanes, reason)


def _strategies_that_apply(
    scheduler: Scheduler, loops: Loops, vector: str, width: int
) -> Iterator[tuple[str, str]]:
    """Each with its reason, the best first. `rows` always applies."""
    stage, heuristics = loops.stage, scheduler.heuristics
    totals, terms = scheduler.extent(*loops.spatial), scheduler.extent(*loops.reducing)
    few_totals = totals < FEW_TOTALS * (width if vector in loops.spatial else 1)
    long_sums = bool(loops.reducing) and terms >= heuristics.least_factored_terms
    if few_totals and long_sums and not loops.ordered and not stage.inside:
        yield "partial_totals", f"threads can share its {terms:,} terms, but not so few results"

    if crossing := _crossing(scheduler, loops, vector):
        crossed, _ = crossing
        yield "squares", f"{crossed[0].buffer.name} is transposed against the result"

    shared_rows = loops.shared_rows(vector)
    if shared_rows and has_halo(scheduler.nest.stages, stage):
        if scheduler.extent(shared_rows[-1]) >= 2 * heuristics.band_rows:
            yield "bands", f"its rows overlap in a producer, so {heuristics.band_rows} go together"
    elif vector in loops.shared and not shared_rows:
        yield "strips", f"its producers can be cut only along {vector}"

    if shared_rows:
        yield "rows", "each row's producers are still in the cache when it needs them"
    else:
        yield "rows", "it walks through memory once"


def _crossing(scheduler: Scheduler, loops: Loops, vector: str) -> tuple[list[Load], str] | None:
    """The loads of a large map that the vector runs across, and the loop that runs along them."""
    stage, rows = loops.stage, loops.rows(vector)
    if stage.reduction or stage.inside or loops.shared:
        return None
    is_large = scheduler.extent(*loops.spatial) > LEAST_SQUARES * scheduler.heuristics.square**2
    if not is_large or scheduler.extent(vector) < LEAST_SQUARE_SIDE:
        return None
    own = {loop.name for loop in stage.loops}
    crossed = [x for x in stage.loads if x.names <= own and NEAR < distance(x, vector) < math.inf]
    crossed = [x for x in crossed if x.buffer is not stage.buffer.overwrites]
    for row in rows:
        runs_along = any(distance(load, row) == 1 for load in crossed)
        if runs_along and scheduler.extent(row) >= LEAST_SQUARE_SIDE:
            return crossed, row
    return None


# Applying


def in_rows(scheduler: Scheduler, loops: Loops, choices: MemoryBoundChoices) -> None:
    """Producers are computed one row at a time, as a softmax's maximum and sum are.

    for row:
        compute the producers of this row
        for chunk of the row: one vector
    """
    vector = choices.vector.value
    _vectorise(
        scheduler, loops, choices, loops.shared_rows(vector), loops.other_rows(vector), vector
    )


def in_strips(scheduler: Scheduler, loops: Loops, choices: MemoryBoundChoices) -> None:
    """Strip mining. A softmax down the columns needs every row, but only a few columns at a time.

    for strip of columns:
        compute the producers of this strip
        for row: one vector
    """
    rows = loops.other_rows(choices.vector.value)
    size = choices.width.value if rows else scheduler.heuristics.strip
    strips, vector = scheduler.split(choices.vector.value, size)
    _vectorise(scheduler, loops, choices, strips, rows, vector)


def in_bands(scheduler: Scheduler, loops: Loops, choices: MemoryBoundChoices) -> None:
    """Overlapped tiling. Row by row, `p[i] + p[i + 1]` would compute every row of `p` twice.

    for band of 32 rows:
        compute 33 rows of the producer
        for row of the band, for chunk of the row: one vector
    """
    vector = choices.vector.value
    *outer, last = loops.shared_rows(vector)
    bands, row = scheduler.split(last, scheduler.heuristics.band_rows)
    _vectorise(
        scheduler, loops, choices, [*outer, *bands], [row, *loops.other_rows(vector)], vector
    )


def in_squares(scheduler: Scheduler, loops: Loops, choices: MemoryBoundChoices) -> None:
    """A blocked transpose. Row by row, `x + y.T` would use one element of each cache line of `y`.

    for square of 32 by 32:
        copy that square of y, transposed, into a local buffer
        for row of the square: one vector
    """
    crossing = _crossing(scheduler, loops, choices.vector.value)
    assert crossing is not None
    crossed, down = crossing
    others = [loop for loop in loops.rows(choices.vector.value) if loop != down]
    squares_down, row = scheduler.split(down, scheduler.heuristics.square)
    squares_across, vector = scheduler.split(choices.vector.value, scheduler.heuristics.square)
    outer = [*others, *squares_down, *squares_across]
    scheduler.reorder(*outer, row, vector)
    if choices.parallel.value:
        outer = scheduler.parallelise(outer)
    for load in crossed:
        scheduler.pack(load, at=outer[-1])
    scheduler.nest = scheduler.nest.vectorize(vector)


def in_partial_totals(scheduler: Scheduler, loops: Loops, choices: MemoryBoundChoices) -> None:
    """A two-stage reduction, by `rfactor`. Threads can share the first stage's pieces.

    for each of 32 pieces: partial[piece] = the sum of that piece's terms
    total = the sum of partial
    """
    loop, width = loops.reducing[0], choices.width.value
    terms = scheduler.extent(loop)
    size = even_size(terms, ceil_div(terms, scheduler.heuristics.partial_totals))
    if scheduler.is_dynamic(loop):  # the pieces take turns, so that each has a share at any length
        turn = ceil_div(TERMS_IN_A_TURN, scheduler.extent(*loops.reducing[1:]))
        (turns,), _ = scheduler.split(loop, min(turn, size))
        _, piece = scheduler.split(turns, scheduler.heuristics.partial_totals)
    else:
        (piece,), _ = scheduler.split(loop, round_up(size, width) if size > width else size)
    scheduler.nest = scheduler.nest.rfactor(piece)
    partial, _ = find_loop(scheduler.nest.stages, piece)
    scheduler.reorder(piece, *(x.name for x in partial.loops if x.name != piece))
    scheduler.done.remove(loops.stage.name)  # it is now the short second stage, and unscheduled


def _vectorise(
    scheduler: Scheduler,
    loops: Loops,
    choices: MemoryBoundChoices,
    outer: list[str],
    inner: list[str],
    along: str,
) -> None:
    """What three strategies end with: `outer`, the producers, `inner`, the terms, and a vector."""
    width, reducing = choices.width.value, loops.reducing
    is_short_map = not loops.stage.reduction and scheduler.extent(along) <= 2 * width
    chunks, vector = ([], along) if is_short_map else scheduler.split(along, width)
    if along in reducing:
        reducing = [*reducing[:-1], *chunks]
    else:
        inner = [*inner, *chunks]

    levels = [reducing]
    if choices.terms_per_block:
        levels = scheduler.split_into_levels(reducing, choices.terms_per_block.value)
    scheduler.reorder(*outer, *inner, *(loop for level in levels for loop in level), vector)
    if choices.parallel.value and outer:
        outer = scheduler.parallelise(outer)
    elif choices.parallel.value:
        scheduler.parallelise(inner)
    scheduler.sites.update(outer)
    scheduler.accumulate(levels)
    scheduler.nest = scheduler.nest.vectorize(vector, reduce=scheduler.nest.loop(vector).reduces)


STRATEGIES: dict[str, Callable[[Scheduler, Loops, MemoryBoundChoices], None]] = {
    "rows": in_rows,
    "strips": in_strips,
    "bands": in_bands,
    "squares": in_squares,
    "partial_totals": in_partial_totals,
}
