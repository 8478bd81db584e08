"""What the default schedules share: a nest being scheduled, and the ways to choose and to apply.

A `Scheduler` changes its nest's loops through the public steps only. So whatever it does is legal,
can be printed, and could have been written by hand.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from refcomp.ir.integers import ceil_div
from refcomp.loops.defaults.heuristics import Heuristics
from refcomp.loops.defaults.producers import shared_loops, unplaced_producers
from refcomp.loops.history import Choice
from refcomp.loops.index import Index, rejoined, unflatten
from refcomp.loops.lengths import is_dynamic, without_quotient
from refcomp.loops.nest import Nest
from refcomp.loops.stage import Load, Number, Stage, Stages, find_loop, find_stage
from refcomp.loops.steps.storage import reads_of
from refcomp.loops.target import Target

T = TypeVar("T")


@dataclass
class Scheduler:
    nest: Nest
    target: Target
    heuristics: Heuristics
    given: Mapping[str, Any]
    """The choices that the caller has made, by `name` or by `stage.name`."""
    done: set[str] = field(default_factory=set)
    """The stages that have been scheduled."""
    whole: set[str] = field(default_factory=set)
    """The stages that were made for threads to share, and so go in no other's loop."""
    sites: set[str] = field(default_factory=set)
    """The loops that scheduled stages offer to their producers, to be computed in."""
    block_sites: set[str] = field(default_factory=set)
    """Those of them in which one iteration covers a whole block of a matmul's rows."""

    def stage(self, name: str) -> Stage:
        return find_stage(self.nest.stages, name)

    def extent(self, *loops: str) -> int:
        """The iterations of these loops together."""
        return math.prod(self.nest.loop(loop).extent for loop in loops)

    def is_dynamic(self, loop: str) -> bool:
        return is_dynamic(find_loop(self.nest.stages, loop)[0], loop)

    def producers(self, stage: Stage) -> list[Stage]:
        return unplaced_producers(self._movable(stage), stage)

    def shared_loops(self, stage: Stage) -> list[str]:
        return shared_loops(self._movable(stage), stage)

    def _movable(self, stage: Stage) -> Stages:
        return tuple(x for x in self.nest.stages if x.name not in self.whole - {stage.name})

    # Choosing. Nothing here changes the nest.

    def choose(
        self, stage: Stage, name: str, value: T, reason: str, among: Collection[T] | None = None
    ) -> Choice[T]:
        """Choose `value`, unless the caller gave another that is `among` those that can work."""
        given = self.given.get(f"{stage.name}.{name}", self.given.get(name, value))
        if given != value and (among is None or given in among):
            value, reason = given, f"it was given, in place of {value!r}"
        return Choice(stage.name, name, value, reason, tuple(x for x in among or () if x != value))

    def choose_parallel(self, stage: Stage) -> Choice[bool]:
        """Only an outermost stage can be parallel. It also does the work of its producers."""
        if stage.inside:
            return Choice(stage.name, "parallel", False, f"it runs in the task of {stage.inside}")
        if self.target.threads == 1:
            return Choice(stage.name, "parallel", False, "there is one thread")
        work = sum(each.work for each in (stage, *self.producers(stage)))
        if work < self.heuristics.least_parallel_work:
            reason = f"{work:,} operations cost less than sharing them would"
            return self.choose(stage, "parallel", False, reason)
        reason = f"{work:,} operations are worth sharing among {self.target.threads} threads"
        return self.choose(stage, "parallel", True, reason)

    def choose_terms_per_block(
        self, stage: Stage, terms: int, most: int, lanes: int = 1
    ) -> Choice[int]:
        """If a vector runs along the terms, each of its `lanes` has blocks of its own."""
        if terms <= most:
            reason = f"all {terms:,} terms fit in one block" if terms != 1 else "there is one term"
        elif terms <= most * lanes:
            reason = f"each of {lanes} lanes sums its share of {terms:,} terms in one block"
        else:
            reason = f"{terms:,} terms are summed in blocks, to bound the rounding error"
        return self.choose(stage, "terms_per_block", most, reason)

    def choose_peeling(self, stage: Stage) -> Choice[bool]:
        return self.choose(stage, "peel", True, "a partial tile gets vector code of its own")

    # Applying. Loops go by their names, and a list of them may be empty.

    def record(self, *choices: Choice[Any] | None) -> None:
        """Keep the choices that are about to be applied, for `explain()`."""
        self.nest = replace(self.nest, choices=(*self.nest.choices, *filter(None, choices)))

    def split(self, loop: str, factor: int, peel: bool = True) -> tuple[list[str], str]:
        """The outer loop, in a list that is empty if none was needed, and the inner loop."""
        if factor >= self.extent(loop):
            return [], loop
        stage, position = find_loop(self.nest.stages, loop)
        self.nest = self.nest.split(loop, factor, peel=peel)
        outer, inner = self.stage(stage.name).loops[position : position + 2]
        return [outer.name], inner.name

    def reorder(self, *loops: str) -> None:
        """Take the step only if the loops are not in this order already."""
        if loops:
            stage, _ = find_loop(self.nest.stages, loops[0])
            if [loop.name for loop in stage.loops if loop.name in loops] != list(loops):
                self.nest = self.nest.reorder(*loops)

    def fuse(self, loops: Sequence[str], name: str | None = None) -> list[str]:
        """The loops as one. Any loop that stands between them must have a single iteration."""
        if len(loops) < 2:
            return list(loops)
        stage, first = find_loop(self.nest.stages, loops[0])
        _, last = find_loop(self.nest.stages, loops[-1])
        between = [loop.name for loop in stage.loops[first:last] if loop.name not in loops]
        self.reorder(*loops, *between)
        if name and stage.buffer is not self.nest.output:
            name = f"{stage.name}_{name}"
        self.nest = self.nest.fuse(*loops, name=name)
        return [self.stage(stage.name).loops[first].name]

    def fuse_contiguous(self, name: str, loops: Sequence[str]) -> list[str]:
        """Loop collapsing: fuse neighbours that every access walks through as if they were one."""
        fused = list(loops[:1])
        for loop in loops[1:]:
            outer = fused.pop()
            if self._is_contiguous(self.stage(name), outer, loop):
                fused += self.fuse([outer, loop])
            else:
                fused += [outer, loop]
        return fused

    def _is_contiguous(self, stage: Stage, outer: str, inner: str) -> bool:
        """Try the fusion. It is free if no `//` or `%` of the new variable is left in an access."""
        extents = [self.extent(outer), self.extent(inner)]
        outer_part, inner_part = unflatten(Index.var("", math.prod(extents)), extents)
        trial = stage.substitute({outer: outer_part, inner: inner_part})
        accesses = [trial.buffer.offset(trial.index)]
        for load in trial.loads:
            accesses += [load.offset, *load.mask]
        accesses += [x.index for x in trial.code if isinstance(x, Number)]
        accesses += [without_quotient(rejoined(guard)) for guard in trial.guards]
        return all(index.stride("") is not None for index in accesses)

    def parallelise(self, loops: Sequence[str]) -> list[str]:
        """Fuse enough of these outer loops to share evenly, and make the result parallel."""
        enough = self.heuristics.slices_per_thread * self.target.threads
        count = 0
        while count < len(loops) and self.extent(*loops[:count]) < enough:
            count += 1
        if any(map(self.is_dynamic, loops[1:count])):  # fused, its gaps would count as work
            self.nest = self.nest.parallel(max(loops[:count], key=self.extent))
            return list(loops)
        fused = self.fuse(loops[:count], "piece")
        for loop in fused:
            self.nest = self.nest.parallel(loop)
        return [*fused, *loops[count:]]

    def pack(self, load: Load, at: str | None) -> None:
        reads = [other.name for _, other in reads_of(self.nest.stages, load.buffer.name, at)]
        self.nest = self.nest.pack(load.buffer.name, at, read=reads.index(load.name))

    def split_into_levels(self, loops: Sequence[str], most: int) -> list[list[str]]:
        """Blocked summation: group reduction loops into levels of at most `most` iterations each.

        With `most` at 256, one loop of 1,000 becomes `[[k_outer], [k_inner]]`, of 4 and 250.
        Rounding error then grows with the block, and not with the length of the sum. The levels
        come back outermost first, for `accumulate`.
        """
        levels: list[list[str]] = [[]]
        pending = list(loops)
        while pending:  # from the innermost loop outwards, filling `levels[0]`
            loop = pending.pop()
            if self.extent(loop, *levels[0]) <= most:
                levels[0].insert(0, loop)
            elif levels[0]:  # this level is full
                levels.insert(0, [])
                pending.append(loop)
            else:  # the loop is too long for any level
                outer, inner = self.split(loop, even_size(self.extent(loop), most))
                pending += [*outer, inner]
        return levels

    def accumulate(self, levels: Sequence[Sequence[str]]) -> None:
        """Give each level of reduction loops an accumulator of its own."""
        for level in levels:
            if level:
                self.nest = self.nest.accumulate(level[0])


def even_size(extent: int, most: int) -> int:
    """The size that cuts `extent` into the fewest, and most equal, pieces of at most `most`.

    >>> even_size(300, 256)
    150
    """
    pieces = ceil_div(extent, max(most, 1))
    return ceil_div(extent, pieces)


def spatial_loops(stage: Stage) -> list[str]:
    """Outermost first. A loop of one iteration is left out, here and in `reduction_loops`."""
    return [loop.name for loop in stage.loops if not loop.reduces and loop.extent > 1]


def reduction_loops(stage: Stage) -> list[str]:
    return [loop.name for loop in stage.loops if loop.reduces and loop.extent > 1]


def distance(load: Load, loop: str) -> float:
    """How many elements one iteration moves a load in memory. An uneven stride is infinite."""
    stride = load.offset.stride(loop)
    return math.inf if stride is None else abs(stride)
