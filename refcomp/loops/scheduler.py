"""What the default schedules share: a nest being scheduled, and questions to ask about it.

A `Scheduler` changes its nest through the public steps only. So whatever it does is legal, can be
printed, and could have been written by hand.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from refcomp.loops.index import Index, unflatten
from refcomp.loops.nest import Nest
from refcomp.loops.stage import Load, Loop, Stage, find_loop, find_stage
from refcomp.loops.staging import reads_of
from refcomp.loops.target import Target

LEAST_PARALLEL_WORK = 1 << 15  # operations; below it, sharing costs more than it saves
SLICES_PER_THREAD = 16  # so that slices differ in size by a few percent at most


@dataclass
class Scheduler:
    nest: Nest
    target: Target
    done: set[str] = field(default_factory=set)
    """The stages that have been scheduled."""
    sites: dict[str, bool] = field(default_factory=dict)
    """The loops in which to compute producers, and whether each spans a whole block of rows."""

    def stage(self, name: str) -> Stage:
        return find_stage(self.nest.stages, name)

    def extent(self, *loops: str) -> int:
        return math.prod(self.nest.loop(loop).extent for loop in loops)

    def split(self, loop: str, factor: int) -> tuple[list[str], str]:
        """The outer loop, in a list that is empty if none was needed, and the inner loop."""
        if factor >= self.extent(loop):
            return [], loop
        stage, position = find_loop(self.nest.stages, loop)
        self.nest = self.nest.split(loop, factor)
        outer, inner = self.stage(stage.name).loops[position : position + 2]
        return [outer.name], inner.name

    def reorder(self, *loops: str) -> None:
        if loops:
            now = [
                x.name for x in find_loop(self.nest.stages, loops[0])[0].loops if x.name in loops
            ]
            self.nest = self.nest if now == list(loops) else self.nest.reorder(*loops)

    def fuse(self, loops: Sequence[str], name: str | None = None) -> list[str]:
        """The loops as one. Any loop that stands between them must have a single iteration."""
        if len(loops) < 2:
            return list(loops)
        stage, first = find_loop(self.nest.stages, loops[0])
        span = stage.loops[first : find_loop(self.nest.stages, loops[-1])[1] + 1]
        self.reorder(*loops, *(loop.name for loop in span if loop.name not in loops))
        if name and stage.buffer is not self.nest.output:
            name = f"{stage.name}_{name}"
        self.nest = self.nest.fuse(*loops, name=name)
        return [self.stage(stage.name).loops[first].name]

    def pack(self, load: Load, at: str | None) -> None:
        reads = [other.name for _, other in reads_of(self.nest.stages, load.buffer.name, at)]
        self.nest = self.nest.pack(load.buffer.name, at, read=reads.index(load.name))

    def merge_contiguous(self, name: str, loops: Sequence[str]) -> list[str]:
        """Fuse neighbours that every access walks through as if they were one loop."""
        merged = list(loops[:1])
        for loop in loops[1:]:
            pair = [merged[-1], loop]
            extents = [self.extent(x) for x in pair]
            both = unflatten(Index.var("", math.prod(extents)), extents)
            trial = self.stage(name).substitute(dict(zip(pair, both, strict=True)))
            even = all(index.stride("") is not None for index in accesses(trial))
            merged[-1:] = self.fuse(pair) if even else pair
        return merged

    def wants_threads(self, stage: Stage) -> bool:
        """Only an outermost stage can be parallel. It also does the work of its producers."""
        work = sum(map(work_of, [stage, *self.producers(stage)]))
        return stage.inside is None and self.target.threads > 1 and work >= LEAST_PARALLEL_WORK

    def share(self, loops: Sequence[str]) -> list[str]:
        """Fuse enough of these outer loops to share evenly, and make the result parallel."""
        enough = SLICES_PER_THREAD * self.target.threads
        count = next(
            (n for n in range(len(loops)) if self.extent(*loops[:n]) >= enough), len(loops)
        )
        fused = self.fuse(loops[:count], "piece")
        for loop in fused:
            self.nest = self.nest.parallel(loop)
        return [*fused, *loops[count:]]

    def producers(self, stage: Stage) -> list[Stage]:
        """The stages that feed this one, directly or not, and have no place yet. Nearest first."""
        needed, found = {load.buffer for load in stage.loads}, []
        for other in reversed(self.nest.stages):
            if other.buffer in needed and other.inside is None:
                found.append(other)
                needed |= {load.buffer for load in other.loads}
        return found

    def sum_in_blocks(self, loops: Sequence[str], block: int) -> list[list[str]]:
        """Cut reduction loops into levels, none of which adds up more than `block` terms in a row.

        Rounding error then grows with the block, not with the length of the sum. The caller puts
        each level in a tile. The levels come back outermost first.
        """
        levels: list[list[str]] = [[]]
        pending = list(loops)
        while pending:
            loop = pending.pop()
            if self.extent(loop, *levels[0]) <= block:
                levels[0].insert(0, loop)
            elif levels[0]:
                levels.insert(0, [])
                pending.append(loop)
            else:
                outer, inner = self.split(loop, even_size(self.extent(loop), block))
                pending += [*outer, inner]
        return levels


def even_size(extent: int, most: int) -> int:
    """The size that cuts `extent` into the fewest, and most equal, pieces of at most `most`."""
    return -(-extent // -(-extent // max(most, 1)))


def work_of(stage: Stage) -> int:
    return math.prod(loop.extent for loop in stage.loops) * max(len(stage.body), 1)


def names(loops: Sequence[Loop], *, reduces: bool) -> list[str]:
    return [loop.name for loop in loops if loop.reduces == reduces and loop.extent > 1]


def accesses(stage: Stage) -> list[Index]:
    masks = [condition for load in stage.loads for condition in load.mask]
    return [stage.buffer.offset(stage.index), *(load.offset for load in stage.loads), *masks]


def step_of(load: Load, loop: str) -> float:
    """How far one iteration moves a load in memory. An uneven step counts as very far."""
    stride = load.offset.stride(loop)
    return math.inf if stride is None else abs(stride)
