"""Which arrays overlap in memory, so that the engine can use addresses as its variables."""

from __future__ import annotations

import weakref
from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter

from numpy.lib.array_utils import byte_bounds

from refcomp.ir.types import Array

_start = itemgetter(0)


@dataclass(frozen=True, eq=False)
class Region:
    """The addresses from an array's first byte to its last. It holds the array, to pin them."""

    low: int
    high: int
    array: Array


class Regions:
    """The regions that are in use, by address. One is forgotten when nothing else refers to it.

    A region that covers an address starts at most its own length before it. So regions are kept in
    *size classes*, each sorted by start, and a search looks back only as far as a class is long.
    With rows of 100 bytes in an array of 800,000, it looks back 128 bytes among the rows, which
    passes one row, and 1,048,576 bytes in the class that holds only the whole array.
    """

    def __init__(self) -> None:
        self._classes: dict[int, list[tuple[int, weakref.ref[Region]]]] = {}
        self._until_sweep = 0

    def find(self, array: Array) -> tuple[Region, list[Region]]:
        """The array's own region, and every region that overlaps it, itself included."""
        low, high = byte_bounds(array) if array.size else (0, 0)
        overlapping = [region for region in self._near(low, high) if region.high > low]
        for region in overlapping:
            if (region.low, region.high) == (low, high):
                return region, overlapping
        own = Region(low, high, array)
        self._add(own)
        return own, [own, *overlapping]

    def _near(self, low: int, high: int) -> Iterator[Region]:
        for longest, known in self._classes.items():
            first = bisect_left(known, low - longest, key=_start)
            last = bisect_left(known, high, key=_start)
            alive = [region for _, ref in known[first:last] if (region := ref())]
            if len(alive) < last - first:
                known[first:last] = [(region.low, weakref.ref(region)) for region in alive]
            yield from alive

    def _add(self, region: Region) -> None:
        if self._until_sweep == 0:
            self._sweep()
        self._until_sweep -= 1
        known = self._classes.setdefault(1 << (region.high - region.low).bit_length(), [])
        insort(known, (region.low, weakref.ref(region)), key=_start)

    def _sweep(self) -> None:
        """Drop the forgotten regions that no search has met, each time that the count doubles."""
        self._classes = {
            longest: alive
            for longest, known in self._classes.items()
            if (alive := [(low, ref) for low, ref in known if ref()])
        }
        self._until_sweep = sum(map(len, self._classes.values())) + 64
