"""The schedule of a pool or a depthwise convolution, whose windows overlap within each channel.

No number serves a whole vector, as one does in a matmul. What can be reused is each vector of
pixels, by the neighbouring windows. So some windows are unrolled, with their cells along the row:
eight windows of 7 cells read 14 vectors, where one at a time they would read 56.

    for band of rows:                  # its padded input is made here, and stays in the cache
        for row, for tile of windows, for vector of channels:
            for row of the window:
                unrolled: for cell of that row, for window of the tile: one multiply-add
"""

from __future__ import annotations

import math

from refcomp.ir.integers import ceil_div
from refcomp.loops.defaults.loop_order import Loops, main_load
from refcomp.loops.defaults.scheduler import Scheduler, distance, even_size
from refcomp.loops.stage import Load
from refcomp.loops.steps.legality import MOST_UNROLLED

WINDOWS = 8  # in a tile: enough totals to hide the latency of an FMA
MOST_CELLS = 11
MOST_INSTRUCTIONS = 6  # for each cell
ROWS_PER_HALO = 4  # a band is this many times as high as what it shares with the next


def sliding_term(scheduler: Scheduler, loops: Loops, vector: str) -> str | None:
    """The reduction loop that moves along the same axis of the image as the innermost row does."""
    main, rows, stage = main_load(loops.stage), loops.rows(vector), loops.stage
    if main is None or loops.ordered or not rows or vector in loops.reducing:
        return None
    is_fixed = not any(map(scheduler.is_dynamic, (rows[-1], *loops.reducing)))
    has_few_terms = scheduler.extent(*loops.reducing) <= scheduler.heuristics.sum_terms
    if not is_fixed or not has_few_terms or len(stage.body) > MOST_INSTRUCTIONS:
        return None
    per_cell = even_size(scheduler.extent(rows[-1]), WINDOWS) * len(stage.code)  # with its epilogue
    most_cells = min(MOST_CELLS, MOST_UNROLLED // max(per_cell, 1))
    short = [loop for loop in loops.reducing if scheduler.extent(loop) <= most_cells]
    return next((x for x in short for part in main.index if {rows[-1], x} <= part.names), None)


def in_windows(scheduler: Scheduler, loops: Loops, along: str, lanes: int, parallel: bool) -> None:
    *outer, across = loops.rows(along)
    cell = sliding_term(scheduler, loops, along)
    assert cell is not None
    terms = [loop for loop in loops.reducing if loop != cell]
    rows: list[str] = []
    if outer and terms:
        bands, row = scheduler.split(outer[-1], _band(scheduler, loops, outer[-1], terms[-1]))
        outer, rows = [*outer[:-1], *bands], [row]
    tiles, window = scheduler.split(across, even_size(scheduler.extent(across), WINDOWS))
    chunks, vector = scheduler.split(along, lanes)
    scheduler.reorder(*outer, *rows, *tiles, *chunks, *terms, cell, window, vector)
    for load in scheduler.stage(loops.stage.name).body:
        if isinstance(load, Load) and load.buffer.value and not loops.stage.inside:
            are_weights = load.names <= {*chunks, vector, *terms, cell}
            if are_weights and 1 < distance(load, vector) < math.inf:
                scheduler.pack(load, at=None)
    if parallel and outer:
        outer = scheduler.parallelise(outer)
    elif parallel:
        scheduler.parallelise([*rows, *tiles])
    scheduler.sites.update(outer)
    scheduler.accumulate([[*terms, cell]])
    scheduler.nest = scheduler.nest.unroll(cell).unroll(window).vectorize(vector)


def _band(scheduler: Scheduler, loops: Loops, row: str, term: str) -> int:
    """Its rows. There are at least two bands, for the threads."""
    main, extent = main_load(loops.stage), scheduler.extent(row)
    assert main is not None
    reach = distance(main, term) * scheduler.extent(term) / max(distance(main, row), 1)
    halo = reach - 1 if math.isfinite(reach) else 0  # in rows of the result
    bands = ceil_div(extent, max(math.ceil(ROWS_PER_HALO * halo), 1))
    return ceil_div(extent, bands + bands % 2)
