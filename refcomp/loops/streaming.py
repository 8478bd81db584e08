"""The default schedule for stages that use each element about once: maps, reductions and pools.

Memory is what limits them. So: walk it in order, a few vectors at a time, and keep the loops that
producers share on the outside, so that a row is still in the cache when the next stage needs it.
"""

from __future__ import annotations

import math

from refcomp.loops.index import Index
from refcomp.loops.scheduler import Scheduler, even_size, names, step_of
from refcomp.loops.stage import Load, Stage, find_loop, readers

SUM_BLOCK = 128
LEAST_FACTORED = 1 << 15  # terms in each of a few totals, before they are cut into pieces
PARTIAL_TOTALS = 32  # the same for any number of threads, so that the result is too
STENCIL_ROWS = 32
SQUARE = 32
STRIP = 512  # elements of a row that is too long to keep whole


def schedule_stream(s: Scheduler, name: str) -> None:
    stage = s.stage(name)
    ordered = stage.reduction is not None and stage.reduction.ordered
    shared = shared_loops(s, stage)
    spatial, folded = _in_memory_order(s, stage, ordered)
    main, width = _main_load(s.stage(name)), _width(s, stage)

    # A map's vector goes along its result. That of a reduction, or of a copy into a small local
    # buffer, goes along its operand: the operand is what comes from far away.
    candidates = [*reversed(spatial), *([] if ordered else folded[-1:])]
    if not candidates:
        return
    along = candidates[0]
    if main and (folded or (stage.inside and len(stage.code) == 1)):
        along = min(candidates, key=lambda loop: step_of(main, loop) or math.inf)
    rows = [loop for loop in spatial if loop != along]
    few_totals = s.extent(*spatial) < 4 * (width if along in spatial else 1)
    if few_totals and not ordered and not stage.inside and s.extent(*folded) >= LEAST_FACTORED:
        return _in_partial_totals(s, name, folded[0], width)

    if (
        not stage.reduction
        and not shared
        and not stage.inside
        and _in_squares(s, name, rows, along)
    ):
        return

    # Producers will be computed inside the `outer` loops.
    outer = [loop for loop in rows if loop in shared]
    inner = [loop for loop in rows if loop not in shared]
    if outer and _has_halo(s, stage) and s.extent(outer[-1]) >= 2 * STENCIL_ROWS:
        blocks, row = s.split(outer.pop(), STENCIL_ROWS)
        outer, inner = [*outer, *blocks], [row, *inner]
    elif along in shared and not outer:
        outer, along = s.split(along, width if inner else STRIP)

    short = not stage.reduction and s.extent(along) <= 2 * width
    chunks, vector = ([], along) if short else s.split(along, width)
    if along in folded:
        folded = [*folded[:-1], *chunks]
    else:
        inner += chunks

    is_sum = stage.reduction and stage.reduction.merge == "add" and not ordered
    levels = s.sum_in_blocks(folded, SUM_BLOCK) if is_sum else [folded]
    s.reorder(*outer, *inner, *(loop for level in levels for loop in level), vector)
    if s.wants_threads(stage) and outer:
        outer = s.share(outer)
    elif s.wants_threads(stage):
        s.share(inner)
    s.sites.update(dict.fromkeys(outer, False))
    for level in filter(None, levels):
        s.nest = s.nest.accumulate(level[0])
    s.nest = s.nest.vectorize(vector, reduce=s.nest.loop(vector).reduces)


def _main_load(stage: Stage) -> Load | None:
    """The load that most loops move, and so the one that brings in most bytes."""
    loads = [step for step in stage.body if isinstance(step, Load)]
    return max(loads, key=lambda load: len(load.names), default=None)


def _in_memory_order(s: Scheduler, stage: Stage, ordered: bool) -> tuple[list[str], list[str]]:
    """The spatial loops, then the reduction loops, each as few and as long as they can be."""
    spatial, folded = names(stage.loops, reduces=False), names(stage.loops, reduces=True)
    if not ordered and (main := _main_load(stage)):
        folded.sort(key=lambda loop: -step_of(main, loop))
    s.reorder(*spatial, *folded)
    if s.producers(stage):  # a fused loop would hide which part of them each iteration needs
        return spatial, folded
    return s.merge_contiguous(stage.name, spatial), s.merge_contiguous(stage.name, folded)


def _width(s: Scheduler, stage: Stage) -> int:
    """Several registers at once, so that one's latency is hidden behind the others."""
    buffers = [stage.buffer, *(load.buffer for load in stage.loads)]
    lanes = min(s.target.lanes_of(buffer.type.dtype) for buffer in buffers)
    return lanes * (4 if stage.reduction else 2)


def _in_squares(s: Scheduler, name: str, rows: list[str], along: str) -> bool:
    """If an operand lies across the result, go square by square, and turn each in the cache."""
    stage = s.stage(name)
    own = {loop.name for loop in stage.loops}
    crossed = [x for x in stage.loads if x.names <= own and 4 < step_of(x, along) < math.inf]
    downs = [
        row for row in rows if s.extent(row) >= 8 and any(step_of(x, row) == 1 for x in crossed)
    ]
    if not downs or s.extent(along) < 8 or s.extent(*rows, along) <= 4 * SQUARE**2:
        return False
    (bands, down), (squares, vector) = s.split(downs[0], SQUARE), s.split(along, SQUARE)
    outer = [*(row for row in rows if row != downs[0]), *bands, *squares]
    s.reorder(*outer, down, vector)
    outer = s.share(outer) if s.wants_threads(stage) else outer
    for load in crossed:
        s.pack(load, outer[-1])
    s.nest = s.nest.vectorize(vector)
    return True


def _in_partial_totals(s: Scheduler, name: str, loop: str, width: int) -> None:
    """A long reduction with few results: give the threads pieces of the reduction instead."""
    size = even_size(s.extent(loop), -(-s.extent(loop) // PARTIAL_TOTALS))
    pieces, _ = s.split(loop, -(-size // width) * width if size > width else size)
    s.nest = s.nest.rfactor(*pieces)
    partial, _ = find_loop(s.nest.stages, *pieces)
    s.reorder(*pieces, *(x.name for x in partial.loops if x.name not in pieces))
    s.done.remove(name)  # it is now the short reduction of the pieces, and is scheduled as that


def shared_loops(s: Scheduler, stage: Stage) -> list[str]:
    """The spatial loops that every producer can be cut along, with nothing computed twice.

    A softmax's maximum can be cut along the rows but not along the columns.
    """
    follows = {loop: {loop} for loop in names(stage.loops, reduces=False)}
    shared, constrained = set(follows), False
    for producer in s.producers(stage):
        loads = [load for _, load in readers(s.nest.stages, producer.buffer)]
        followed = set()
        for loop, moving in follows.items():
            for axis, own in enumerate(producer.index):
                if all(load.index[axis].names & moving for load in loads):
                    moving |= own.names
                    followed.add(loop)
        if shared & followed:
            shared, constrained = shared & followed, True
    return [loop for loop in follows if constrained and loop in shared]


def _has_halo(s: Scheduler, stage: Stage) -> bool:
    """Whether neighbouring rows need some of the same elements of a producer."""
    for producer in s.producers(stage):
        places: set[tuple[Index, ...]] = set()
        for _, load in readers(s.nest.stages, producer.buffer):
            places.add(tuple(Index((), part.constant) for part in load.index[:-1]))
        if len(places) > 1:
            return True
    return False
