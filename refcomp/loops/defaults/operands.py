"""The two operands of a product. Each is a load or, for narrow weights, a few loads unpacked."""

from __future__ import annotations

from refcomp.loops.defaults.scheduler import Scheduler
from refcomp.loops.index import Part
from refcomp.loops.stage import Apply, Load, Stage

MOST_UNROLLED = 2  # weights in one byte


def loads_behind(stage: Stage, name: str) -> list[Load]:
    """The loads that a value of the body is computed from, with the largest buffer first."""
    needed, loads = {name}, []
    for instruction in reversed(stage.body):
        if instruction.name in needed and isinstance(instruction, Apply):
            needed.update(instruction.args)
        elif instruction.name in needed and isinstance(instruction, Load):
            loads.append(instruction)
    return sorted(loads, key=lambda load: -load.buffer.type.size)


def split_at_blocks(scheduler: Scheduler, loads: list[Load], terms: list[str]) -> list[str]:
    """Split the terms' loops so that no load of these has to divide.

    With two weights in a byte and a scale for each 32, `q[k // 2]` and `scale[k // 32]` become
    `q[16 * block + pair]` and `scale[block]`. A packed copy then has no more bytes than they do.
    """
    parts = [atom for load in loads for atom, _ in load.offset.terms if isinstance(atom, Part)]
    loops = []
    for loop in terms:
        sizes = {part.by for part in parts if part.of.names == {loop}}
        for size in sorted(sizes, reverse=True):
            if scheduler.extent(loop) % size == 0:
                outer, loop = scheduler.split(loop, size)
                loops += outer
        if sizes and scheduler.extent(loop) <= MOST_UNROLLED:
            scheduler.nest = scheduler.nest.unroll(loop)
        loops.append(loop)
    return loops
