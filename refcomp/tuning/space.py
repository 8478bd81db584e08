"""The search space: the default schedule with some choices overridden.

A neighbour differs in one choice. The choices, and what else each could be, are read from the nest
that the scheduler made. So a new strategy is searched as soon as the scheduler offers it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from refcomp.ir.errors import ScheduleError
from refcomp.loops import Choice, Heuristics, Nest, Target
from refcomp.loops.defaults.micro_kernel import registers_needed
from refcomp.loops.emit.vectors import MOST_LANES
from refcomp.loops.stage import Stage
from refcomp.tuned.kernels import Choices, aliases, renamed, scheduled_with


@dataclass(frozen=True)
class Candidate:
    """Two are equal if they take the same steps, whichever choices led there."""

    steps: tuple[str, ...]
    choices: Choices = field(compare=False)
    nest: Nest = field(compare=False)


@dataclass
class Space:
    """The candidates for one kernel."""

    lowered: Nest
    target: Target
    _made: dict[frozenset[Any], Candidate | None] = field(default_factory=dict)

    def candidate(self, choices: Choices) -> Candidate | None:
        """None if a step refuses."""
        key = frozenset(choices.items())
        if key not in self._made:
            self._made[key] = None
            with suppress(ScheduleError):
                nest = scheduled_with(self.lowered, self.target, choices)
                self._made[key] = Candidate(tuple(map(str, nest.steps)), choices, nest)
        return self._made[key]

    def neighbours(self, best: Candidate) -> Iterator[Candidate]:
        """The busiest stage's first. Every choice has one turn before any has a second."""
        names = aliases(self.lowered)
        changes = [
            [{f"{choice.stage}.{choice.name}": x} for x in other_values(choice, stage, self.target)]
            for stage in sorted(self.lowered.stages, key=lambda stage: -stage.work)
            for choice in best.nest.choices
            if choice.stage == stage.name
        ]
        for change in itertools.chain.from_iterable(itertools.zip_longest(*changes)):
            if change and (found := self.candidate({**best.choices, **renamed(change, names)})):
                yield found


def other_values(choice: Choice[Any], stage: Stage, target: Target) -> list[Any]:
    """What is worth trying in place of a choice's value."""
    match choice.name, choice.value:
        case "peel", _:  # without it, a partial tile is only ever slower
            return []
        case "terms_per_block", terms:  # longer blocks would round worse than is promised
            return [terms // 2] if terms >= 4 else []
        case "tile", tile:
            assert stage.reduction is not None
            lanes = target.lanes_of(stage.reduction.dtype)
            return [x for x in full_tiles(lanes, target.registers) if x != tile]
        case _, bool(flag):
            return [not flag]
        case _, int(size):
            return [size // 2, size * 2] if size > 1 else [2]
    return list(choice.alternatives)


def full_tiles(lanes: int, registers: int) -> list[tuple[int, int]]:
    """For each width, the tallest register tile. Those with more FMAs for each load come first.

    >>> full_tiles(lanes=8, registers=16)
    [(4, 24), (6, 16), (2, 40), (2, 32), (8, 8)]
    """
    heuristics, tiles = Heuristics(), []
    for vectors in range(1, min(heuristics.most_tile_vectors, MOST_LANES // lanes) + 1):
        heights = range(2, heuristics.most_tile_rows + 1)
        if fitting := [n for n in heights if registers_needed(n, vectors) <= registers]:
            tiles.append((max(fitting), vectors))
    tiles.sort(key=lambda tile: -tile[0] * tile[1] / sum(tile))
    return [(height, vectors * lanes) for height, vectors in tiles]
