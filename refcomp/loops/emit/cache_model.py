"""A simulated cache: replay a kernel's loads and stores, and count those that miss.

It is one level, as a CPU's first is built: memory is cut into lines, a line may go in only one
set, and a full set drops the line that was used longest ago. That is enough to show why walking
down a column is slow, and why it is slower still when a row's length is a power of two.

A large kernel makes billions of accesses. Past `BUDGET`, a few stretches of the run stand for it.
"""

from __future__ import annotations

import bisect
import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from refcomp.ir.sizes import Size
from refcomp.loops.index import Index
from refcomp.loops.stage import Buffer

LINE_BYTES = 64
WAYS = 8
BUDGET = 80_000  # accesses replayed for each outermost stage
STRETCHES = 4  # the first half of each only warms the cache


@dataclass(frozen=True, eq=False)
class Access:
    """A load or a store in the code. It touches `offset` plus each of `spread`, in elements."""

    buffer: Buffer
    offset: Index
    spread: tuple[int, ...]
    times: int


@dataclass(frozen=True, eq=False)
class Repeat:
    """A loop, whose body runs where the conditions hold. An `if` is a loop of one iteration."""

    name: str
    extent: int
    conditions: tuple[Index, ...]
    body: Trace


Trace: TypeAlias = Sequence[Access | Repeat]
Sizes: TypeAlias = Mapping[Size, int]  # what each dynamic size comes to, in the run that is counted
Path: TypeAlias = tuple[int, ...]  # a position in each body, from the outermost


def count_misses(trace: Trace, cache_bytes: int, sizes: Sizes) -> tuple[int, bool]:
    """The misses from a cold start, and whether they had to be estimated from a sample."""
    paths = dict(_paths(trace))
    ends = list(itertools.accumulate(access.times for access in paths))
    bases = _addresses(dict.fromkeys(access.buffer for access in paths))
    if not ends or ends[-1] <= BUDGET:
        return sum(n for _, n in _Replay(bases, cache_bytes, sizes).run(trace)), False
    seen, missed = Counter[Access](), Counter[Access]()
    chance, length = random.Random(0), BUDGET // STRETCHES  # the same sample on every machine
    for n in range(STRETCHES):
        start = list(paths.values())[bisect.bisect(ends, ends[-1] * (2 * n + 1) // (2 * STRETCHES))]
        replay = _Replay(bases, cache_bytes, sizes)
        # A stretch that reaches the end of the run goes on from its beginning.
        run = itertools.chain(replay.run(trace, start, chance), replay.run(trace))
        for access, misses in itertools.islice(run, length // 2, length):
            seen[access] += 1
            missed[access] += misses
    return sum(
        x.times * missed[x] // seen[x] if seen[x] else x.times * missed.total() // seen.total()
        for x in paths
    ), True


def _paths(trace: Trace, path: Path = ()) -> Iterator[tuple[Access, Path]]:
    for position, item in enumerate(trace):
        if isinstance(item, Access):
            yield item, (*path, position)
        else:
            yield from _paths(item.body, (*path, position))


def _addresses(buffers: Mapping[Buffer, None]) -> dict[Buffer, int]:
    """End to end, with gaps: equal arrays would otherwise all begin in the same set."""
    sizes = ((buffer.type.nbytes // LINE_BYTES + 5) * LINE_BYTES for buffer in buffers)
    return dict(zip(buffers, itertools.accumulate(sizes, initial=0), strict=False))


class _Replay:
    def __init__(self, bases: Mapping[Buffer, int], cache_bytes: int, sizes: Sizes) -> None:
        self.places = {buffer: (at, buffer.type.dtype.itemsize) for buffer, at in bases.items()}
        self.set_count = max(1, cache_bytes // (LINE_BYTES * WAYS))
        self.sets: dict[int, list[int]] = defaultdict(list)  # each has its newest line last
        self.point: dict[str | Size, int] = dict(sizes.items())

    def run(
        self, trace: Trace, start: Path = (), chance: random.Random | None = None
    ) -> Iterator[tuple[Access, int]]:
        """Each access with its misses. A run from `start` joins each loop around it at random."""
        for item in trace[start[0] :] if start else trace:
            if isinstance(item, Access):
                yield item, self.touch(item)
            else:
                first = int(chance.random() * item.extent) if chance and start else 0
                for n in range(first, item.extent):
                    self.point[item.name] = n
                    if not item.conditions or all(c.at(self.point) >= 0 for c in item.conditions):
                        yield from self.run(item.body, start[1:], chance)
                    start = ()
            start = ()

    def touch(self, access: Access) -> int:
        (base, size), offset, misses = self.places[access.buffer], access.offset.at(self.point), 0
        for distance in access.spread:
            line = (base + (offset + distance) * size) // LINE_BYTES
            lines = self.sets[line % self.set_count]
            if line in lines:
                lines.remove(line)
            else:
                misses += 1
                del lines[: 1 - WAYS]
            lines.append(line)
        return misses
