"""Before a memory-bound stage gets a strategy, its loops are put in memory's order."""

from __future__ import annotations

import math
from dataclasses import dataclass

from refcomp.loops.defaults.scheduler import Scheduler, distance, reduction_loops, spatial_loops
from refcomp.loops.defaults.unrolling import split_at_divisions, unrolled_loops
from refcomp.loops.stage import Apply, Load, Lookup, Stage


@dataclass(frozen=True)
class Loops:
    """A stage's loops in memory's order, outermost first."""

    stage: Stage
    spatial: list[str]
    reducing: list[str]
    shared: list[str]  # the spatial loops that it can share with its producers
    unrolled: list[str]  # short loops that go just outside the vector. They are not in `spatial`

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


def in_memory_order(scheduler: Scheduler, name: str) -> Loops:
    """The spatial loops, then the reduction loops, each as few and as long as they can be."""
    split_at_divisions(scheduler, name)
    unrolled, stage = unrolled_loops(scheduler, name), scheduler.stage(name)
    spatial = [loop for loop in spatial_loops(stage) if loop not in unrolled]
    reducing = reduction_loops(stage)
    shared = [loop for loop in scheduler.shared_loops(stage) if loop in spatial]
    if stage.reduction and not stage.reduction.ordered and (main := main_load(stage)):
        reducing.sort(key=lambda loop: -travel(stage, main, loop))
        # Loops that read the same elements again go inside, while those are in the cache.
        spatial.sort(key=lambda loop: loop not in shared and not travel(stage, main, loop))
    scheduler.reorder(*spatial, *reducing, *unrolled)
    if not scheduler.producers(stage):  # a fused loop would hide which part of them it needs
        spatial = scheduler.fuse_contiguous(name, spatial)
        reducing = scheduler.fuse_contiguous(name, reducing)
    return Loops(scheduler.stage(name), spatial, reducing, shared, unrolled)


def main_load(stage: Stage) -> Load | None:
    """The load that brings in most bytes."""

    def elements(load: Load) -> int:
        return math.prod(x.extent for x in stage.loops if travel(stage, load, x.name))

    loads = [instruction for instruction in stage.body if isinstance(instruction, Load)]
    return max(loads, key=elements, default=None)


def travel(stage: Stage, load: Load, loop: str) -> float:
    """As `distance`, but a loop that changes a looked-up index may move the load anywhere."""
    changing = {loop}
    for instruction in stage.body:
        match instruction:
            case Load(name) if changing & instruction.names:
                changing.add(name)
            case Apply(name, _, args) if changing.intersection(args):
                changing.add(name)
            case Lookup(name, arg) if arg in changing:
                changing.add(name)
    return math.inf if (changing - {loop}) & load.names else distance(load, loop)
