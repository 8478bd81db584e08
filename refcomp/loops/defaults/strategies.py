"""The strategies of `memory_bound.py`, each as the steps that apply it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from refcomp.ir.integers import ceil_div, round_up
from refcomp.loops.defaults.loop_order import Loops, main_load
from refcomp.loops.defaults.scheduler import Scheduler, distance, even_size
from refcomp.loops.defaults.windows import in_windows
from refcomp.loops.emit.vectors import MOST_LANES
from refcomp.loops.history import Choice
from refcomp.loops.stage import Load, find_loop

NEAR = 4  # elements; lanes that are this close still come from the same few cache lines
TERMS_IN_A_TURN = 1024  # of a partial total along a dynamic axis
LEAST_TERMS_IN_A_PIECE = 64  # or storing the partial totals would cost too much beside them
LEAST_SQUARE_SIDE = 8
LEAST_SQUARES = 4  # an array of fewer stays in the cache whichever way it is read
FEWEST_SHARES = 8  # iterations that threads can share about evenly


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


def in_sweeps(scheduler: Scheduler, loops: Loops, choices: MemoryBoundChoices) -> None:
    """Unroll and jam. Down one column after another, every read would be from a distant row.

    for strip of the row, whose totals fit in L1:
        for group of 8 rows, for chunk of the strip:
            for row of the group: one vector
    """
    width, heuristics = choices.width.value, scheduler.heuristics
    along, main = choices.vector.value, main_load(loops.stage)
    assert main is not None
    outer = [x for x in loops.rows(along) if x in loops.shared or distance(main, x)]
    again = [x for x in loops.rows(along) if x not in outer]  # they read the same rows
    size = even_size(scheduler.extent(along), heuristics.sweep // scheduler.extent(*again))
    if scheduler.extent(*outer) < FEWEST_SHARES and not loops.stage.inside:
        size = min(size, ceil_div(scheduler.extent(along), FEWEST_SHARES))
    strips, strip = scheduler.split(along, round_up(size, width))
    chunks, vector = scheduler.split(strip, width)
    groups, row = scheduler.split(loops.reducing[-1], heuristics.swept_terms)
    levels = [[*loops.reducing[:-1], *groups]]
    if choices.terms_per_block:
        levels = scheduler.split_into_levels(levels[0], choices.terms_per_block.value)
    terms = [loop for level in levels for loop in level]
    scheduler.reorder(*outer, *strips, *terms, *again, *chunks, row, vector)
    outer += strips
    if choices.parallel.value:
        outer = scheduler.parallelise(outer)
    scheduler.sites.update(outer)
    scheduler.accumulate([*levels, [row]])
    scheduler.nest = scheduler.nest.vectorize(vector)


def in_dots(scheduler: Scheduler, loops: Loops, choices: MemoryBoundChoices) -> None:
    """Unroll and jam, for reductions along rows. Memory serves several rows faster than one.

    for group of 8 rows, for chunk of the row:
        for row of the group, and for each other total that reads this row: one vector
    """
    along, main = choices.vector.value, main_load(loops.stage)
    assert main is not None
    *outer, last = [loop for loop in loops.spatial if distance(main, loop)]
    again = [loop for loop in loops.spatial if not distance(main, loop)]
    room = scheduler.target.registers * 3 // 4 // scheduler.extent(*again)
    groups, row = scheduler.split(last, max(min(room, scheduler.heuristics.swept_terms), 1))
    chunks, vector = scheduler.split(along, choices.width.value)
    levels = [[*loops.reducing[:-1], *chunks]]
    if choices.terms_per_block:
        levels = scheduler.split_into_levels(levels[0], choices.terms_per_block.value)
    terms = [loop for level in levels for loop in level]
    scheduler.reorder(*outer, *groups, *terms, row, *again, vector)
    if choices.parallel.value:
        scheduler.parallelise([*outer, *groups])
    scheduler.accumulate(levels)
    for loop in (row, *again):
        scheduler.nest = scheduler.nest.unroll(loop)
    scheduler.nest = scheduler.nest.vectorize(vector, reduce=True)


def _in_windows(scheduler: Scheduler, loops: Loops, choices: MemoryBoundChoices) -> None:
    in_windows(scheduler, loops, choices.vector.value, choices.width.value, choices.parallel.value)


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


def in_blocks(scheduler: Scheduler, loops: Loops, choices: MemoryBoundChoices) -> None:
    """As `in_bands`, for a producer that is a matmul. Row by row, it would have no tile.

    for block of 192 rows:
        compute the product of this block
        for row of the block, for chunk of the row: one vector
    """
    vector = choices.vector.value
    *outer, last = loops.shared_rows(vector)
    rows = even_size(scheduler.extent(last), scheduler.heuristics.hosted_rows)
    blocks, row = scheduler.split(last, rows)
    before = set(scheduler.sites)
    inner = [row, *loops.other_rows(vector)]
    _vectorise(scheduler, loops, choices, [*outer, *blocks], inner, vector)
    scheduler.block_sites |= scheduler.sites - before


def crossing(scheduler: Scheduler, loops: Loops, vector: str) -> tuple[list[Load], str] | None:
    """The loads of a large map that the vector runs across, and the loop that runs along them."""
    stage, rows = loops.stage, loops.rows(vector)
    if stage.reduction or stage.inside or loops.shared or loops.unrolled:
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


def in_squares(scheduler: Scheduler, loops: Loops, choices: MemoryBoundChoices) -> None:
    """A blocked transpose. Row by row, `x + y.T` would use one element of each cache line of `y`.

    for square of 32 by 32:
        copy that square of y, transposed, into a local buffer
        for row of the square: one vector
    """
    found = crossing(scheduler, loops, choices.vector.value)
    assert found is not None
    crossed, down = found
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
    size = max(size, ceil_div(LEAST_TERMS_IN_A_PIECE, scheduler.extent(*loops.reducing[1:])))
    if size > width and choices.vector.value == loop:
        size = round_up(size, width)
    size = min(size, ceil_div(terms, 2))
    if scheduler.is_dynamic(loop):  # the pieces take turns, so that each has a share at any length
        turn = ceil_div(TERMS_IN_A_TURN, scheduler.extent(*loops.reducing[1:]))
        (turns,), _ = scheduler.split(loop, min(turn, size))
        _, piece = scheduler.split(turns, scheduler.heuristics.partial_totals)
    else:
        (piece,), _ = scheduler.split(loop, size)
    scheduler.nest = scheduler.nest.rfactor(piece)
    partial, _ = find_loop(scheduler.nest.stages, piece)
    scheduler.reorder(piece, *(x.name for x in partial.loops if x.name != piece))
    scheduler.whole.add(partial.name)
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
    is_short_map = not loops.stage.reduction and scheduler.extent(along) <= min(
        2 * width, MOST_LANES
    )
    chunks, vector = ([], along) if is_short_map else scheduler.split(along, width)
    if along in reducing:
        reducing = [*reducing[:-1], *chunks]
    else:
        inner = [*inner, *chunks]

    levels = [reducing]
    if choices.terms_per_block:
        levels = scheduler.split_into_levels(reducing, choices.terms_per_block.value)
    terms = [loop for level in levels for loop in level]
    scheduler.reorder(*outer, *inner, *terms, *loops.unrolled, vector)
    for loop in loops.unrolled:
        scheduler.nest = scheduler.nest.unroll(loop)
    if choices.parallel.value and outer:
        outer = scheduler.parallelise(outer)
    elif choices.parallel.value:
        scheduler.parallelise(inner)
    scheduler.sites.update(outer)
    scheduler.accumulate(levels)
    scheduler.nest = scheduler.nest.vectorize(vector, reduce=scheduler.nest.loop(vector).reduces)


STRATEGIES: dict[str, Callable[[Scheduler, Loops, MemoryBoundChoices], None]] = {
    "rows": in_rows,
    "sweeps": in_sweeps,
    "dots": in_dots,
    "windows": _in_windows,
    "strips": in_strips,
    "bands": in_bands,
    "blocks": in_blocks,
    "squares": in_squares,
    "partial_totals": in_partial_totals,
}
