"""Which short loops of a memory-bound stage to unroll, so that their indices become numbers.

In `np.stack([a + b, a - b])`, each unrolled copy knows which part it is, and computes no other.
In `np.repeat(x, 2)`, the read `x[i // 2]` has no stride for a vector to follow, until `i` is split
and its inner loop unrolled. A first reading can skip this file.

>>> import numpy as np, refcomp as rc
>>> nest = rc.loops.lower(rc.trace(lambda x: np.repeat(x, 2), np.ones(16, "f")))
>>> rc.loops.default_schedule(nest, rc.loops.Target())
for i_inner in unrolled(2):
    for i_outer in vector(16):
        out[i_outer * 2 + i_inner] = x[i_outer]
"""

from __future__ import annotations

import math

from refcomp.loops.defaults.producers import joined_loops
from refcomp.loops.defaults.scheduler import Scheduler, distance, spatial_loops
from refcomp.loops.emit.interleaving import MOST_SIDE_BY_SIDE
from refcomp.loops.index import Part
from refcomp.loops.stage import Load, Stage

MOST_COPIES = 8
MOST_INSTRUCTIONS = 1024  # in all the copies, before the parts that each does not need are dropped
LEAST_ELEMENTS = 16  # along the vector; unrolling around a shorter one gains nothing


def split_at_divisions(scheduler: Scheduler, name: str) -> None:
    """Split each loop of a map that an index divides by a small number."""
    stage = scheduler.stage(name)
    if stage.reduction or stage.buffer.overwrites:
        return
    atoms = [atom for load in stage.loads for index in load.index for atom, _ in index.terms]
    for loop in spatial_loops(stage):
        variable = scheduler.nest.loop(loop).var
        parts = [x for x in atoms if isinstance(x, Part) and x.of.terms == variable.terms]
        size = math.lcm(*(part.by for part in parts))
        if 1 < size <= MOST_COPIES and not scheduler.is_dynamic(loop):
            scheduler.split(loop, size)


def unrolled_loops(scheduler: Scheduler, name: str) -> list[str]:
    """The loops to unroll. There must be a long loop left, for the vector."""
    stage = scheduler.stage(name)
    if stage.reduction or stage.buffer.overwrites or not (spatial := spatial_loops(stage)):
        return []
    last, room = spatial[-1], min(MOST_COPIES, MOST_INSTRUCTIONS // len(stage.code))
    if _transposes(scheduler, stage, last):
        return [scheduler.split(last, MOST_SIDE_BY_SIDE)[1]]
    unrolled: list[str] = []
    for loop in reversed(spatial):
        is_short_innermost = loop == last and scheduler.extent(loop) <= MOST_COPIES // 2
        if is_short_innermost and _is_one_run(stage, spatial[-2:], scheduler.extent(last)):
            continue
        wanted = is_short_innermost or loop in joined_loops(stage)
        if wanted and scheduler.extent(loop, *unrolled) <= room and not scheduler.is_dynamic(loop):
            unrolled.insert(0, loop)
    rest = [loop for loop in spatial if loop not in unrolled]
    return unrolled if rest and scheduler.extent(rest[-1]) >= LEAST_ELEMENTS else []


def _is_one_run(stage: Stage, loops: list[str], inner_extent: int) -> bool:
    """Whether every load walks through the loops as if they were one, so they can be fused."""
    outer, inner = loops[0], loops[-1]
    return all(
        not load.mask and distance(load, outer) == distance(load, inner) * inner_extent < math.inf
        for load in stage.loads
    )


def _transposes(scheduler: Scheduler, stage: Stage, last: str) -> bool:
    """Whether it is a local copy that reads along another loop than the one it writes along."""
    load, *others = stage.code
    if others or not isinstance(load, Load) or not stage.inside or distance(load, last) <= 1:
        return False
    along = [loop for loop in spatial_loops(stage) if distance(load, loop) == 1]
    return scheduler.extent(*along) >= MOST_SIDE_BY_SIDE and scheduler.extent(last) > 1
