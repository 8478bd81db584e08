"""The default schedule for stages that use each element about once: maps, reductions and pools.

Memory is what limits them. So: walk it in order, a few vectors at a time, and keep the loops that
producers share on the outside, so that a row is still in the cache when the next stage needs it.
"""

from __future__ import annotations

from refcomp.loops.index import Index
from refcomp.loops.scheduler import Scheduler, even_size, names, step_of
from refcomp.loops.stage import Load, Stage, find_loop, readers

SUM_BLOCK = 128
PARTIAL_TOTALS = 32  # of a reduction too narrow to share otherwise; fixed, so results are too
STENCIL_ROWS = 32
STRIP = 512  # elements of a row that is too long to keep whole


def schedule_stream(s: Scheduler, name: str) -> None:
    stage = s.stage(name)
    spatial, folded = names(stage.loops, reduces=False), names(stage.loops, reduces=True)
    ordered = stage.reduction is not None and stage.reduction.ordered
    loads = [step for step in stage.body if isinstance(step, Load)]
    main = max(loads, key=lambda load: len(load.names), default=None)
    shared = shared_loops(s, stage)
    if folded and main and not ordered:
        folded.sort(key=lambda loop: -step_of(main, loop))
    s.reorder(*spatial, *folded)
    if not s.producers(stage):
        spatial = s.merge_contiguous(name, spatial)
        folded = folded if ordered else s.merge_contiguous(name, folded)
    main = max(
        (x for x in s.stage(name).body if isinstance(x, Load)),
        key=lambda x: len(x.names),
        default=None,
    )

    # The vector goes along whichever loop moves least in memory.
    along = spatial[-1] if spatial else None
    if folded and main:
        candidates = [*reversed(spatial), *([] if ordered else folded[-1:])]
        along = min(candidates, key=lambda loop: step_of(main, loop) or 1 << 62, default=None)
    if along is None:
        return
    width = _width(s, s.stage(name))
    rows = [loop for loop in spatial if loop != along]
    across = s.extent(*rows) * (-(-s.extent(along) // width) if along in spatial else 1)
    if (
        folded
        and not ordered
        and across < 4
        and s.wants_threads(stage)
        and s.extent(*folded) >= 4096
    ):
        return _in_partial_totals(s, name, folded[0], width)

    outer = [loop for loop in rows if loop in shared]
    rest = [loop for loop in rows if loop not in shared]
    if outer and _has_halo(s, stage) and s.extent(outer[-1]) >= 2 * STENCIL_ROWS:
        blocks, row = s.split(outer.pop(), STENCIL_ROWS)
        outer, rest = [*outer, *blocks], [row, *rest]
    elif along in shared and not outer:
        outer, along = s.split(along, width if rest else STRIP)
    whole = not stage.reduction and s.extent(along) <= 2 * width
    chunks, lanes = ([], along) if whole else s.split(along, width)
    if along in folded:
        folded = [*folded[:-1], *chunks]
    elif main and rest and step_of(main, lanes) > 1 and step_of(main, rest[-1]) == 1:
        rest[-1:] = [*chunks, rest[-1]]  # a transpose: use up each cache line while it is there
    else:
        rest += chunks
    is_sum = stage.reduction and stage.reduction.op in ("add", "multiply_add") and not ordered
    levels = s.sum_in_blocks(folded, SUM_BLOCK) if is_sum else [folded]
    s.reorder(*outer, *rest, *(loop for level in levels for loop in level), lanes)
    if s.wants_threads(stage):
        outer = s.share(outer) if outer else s.share(rest)[:0]
    s.sites.update(dict.fromkeys(outer, False))
    for level in filter(None, levels):
        s.nest = s.nest.accumulate(level[0])
    s.nest = s.nest.vectorize(lanes, reduce=s.nest.loop(lanes).reduces)


def _width(s: Scheduler, stage: Stage) -> int:
    """Several registers at once, so that one's latency is hidden behind the others."""
    lanes = min(
        s.target.lanes_of(b.type.dtype) for b in [stage.buffer, *(x.buffer for x in stage.loads)]
    )
    return lanes * (4 if stage.reduction else 2)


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
