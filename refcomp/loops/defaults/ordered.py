"""Default schedules for sorts and scatters, whose main loop must run in order on one thread.

Threads share the other loops instead. So the result is the same for any number of them.
"""

from __future__ import annotations

from refcomp.ir.integers import ceil_div, round_up
from refcomp.loops.defaults.scheduler import Scheduler, reduction_loops, spatial_loops
from refcomp.loops.history import Choice
from refcomp.loops.stage import Stage


def is_ordered(stage: Stage) -> bool:
    return stage.sorts or (stage.buffer.overwrites is not None and bool(reduction_loops(stage)))


def schedule_ordered(scheduler: Scheduler, stage: Stage) -> None:
    if not spatial_loops(stage):
        reason = "its only loop must run in order"
        scheduler.record(Choice(stage.name, "parallel", False, reason))
    elif stage.sorts:
        _share_lines(scheduler, stage)
    else:
        _share_window(scheduler, stage)


def _share_lines(scheduler: Scheduler, stage: Stage) -> None:
    parallel = scheduler.choose_parallel(stage)
    scheduler.record(parallel)
    if parallel.value:
        scheduler.parallelise(spatial_loops(stage))


def _share_window(scheduler: Scheduler, stage: Stage) -> None:
    """Each task goes through all of a scatter's updates, and applies its own strip of each.

    for strip of the window, in parallel:
        for update, for row of the strip, for chunk of the row: one vector
    """
    first, *others = scheduler.fuse_contiguous(stage.name, spatial_loops(stage))
    lanes = scheduler.target.lanes_of(stage.buffer.type.dtype) * scheduler.heuristics.map_vectors
    width = scheduler.choose(stage, "width", lanes, "each update is applied a vector at a time")
    parallel = scheduler.choose_parallel(stage)
    if parallel.value and scheduler.extent(first, *others) < 2 * width.value:
        parallel = Choice(stage.name, "parallel", False, "each update is too short to share")
    scheduler.record(width, parallel)
    strips: list[str] = []
    if parallel.value:
        size = ceil_div(scheduler.extent(first), scheduler.target.threads)
        strips, first = scheduler.split(first, size if others else round_up(size, width.value))
    *rows, along = first, *others
    chunks, vector = scheduler.split(along, width.value)
    scheduler.reorder(*strips, *reduction_loops(stage), *rows, *chunks, vector)
    scheduler.parallelise(strips)
    scheduler.nest = scheduler.nest.vectorize(vector)
