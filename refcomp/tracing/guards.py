"""Guards: the values that a trace froze into its graph, so that `jit` can see one change.

A method `x * self.gain` traces to `x * 2`. That program is right only while `self.gain` is 2, and
checking so before each call is what TorchDynamo and other tracing JITs call a guard.
"""

from __future__ import annotations

import reprlib
import zlib
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np

from refcomp.ir.types import Array
from refcomp.tracing.places import MISSING, Place
from refcomp.tracing.trees import exact

MOST_COMPARED = 1024  # elements; comparing a whole weight would cost as much as using it
SAMPLED_ELEMENTS = 128
_VALUES = (int, float, complex, str, bytes, tuple, frozenset, slice, range, np.generic, np.dtype)


class Guard:
    """What one place held when it was looked at."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.value = place.read()
        self.sample = _sample(self.value) if isinstance(self.value, np.ndarray) else None
        self._bits = b"" if self.sample is None else self.sample.tobytes()
        self.key: Hashable = _key(self.value), self._bits

    def holds(self) -> bool:
        now = self.place.read()
        if now is not self.value:
            return (_key(now), self._bits) == self.key
        return self.sample is None or self.sample.tobytes() == self._bits

    def __str__(self) -> str:
        if self.sample is not None:
            return f"an array with checksum {zlib.crc32(self._bits):08x}"
        return "nothing" if self.value is MISSING else reprlib.repr(self.value)


class Guards:
    """Every guard of one program. A closed-over array has none: it is a constant."""

    def __init__(self, places: Iterable[Place], ignored: Collection[Hashable]) -> None:
        guards = [Guard(place) for place in places if place.identity not in ignored]
        self._guards = [guard for guard in guards if guard.sample is None or guard.place.on_object]
        self.key = tuple((guard.place.path, guard.key) for guard in self._guards)

    def hold(self) -> bool:
        return all(map(Guard.holds, self._guards))

    def described(self) -> dict[str, str]:
        return {guard.place.path: str(guard) for guard in self._guards}


def _key(value: Any) -> Hashable:
    """Immutable values count by what they are, and all others by which they are."""
    return exact(value) if isinstance(value, _VALUES) else id(value)


def _sample(array: Array) -> Array:
    """A view of a small array whole, or of a grid of a large one's elements."""
    view = np.asarray(array)
    while array.size > MOST_COMPARED and view.size > SAMPLED_ELEMENTS:
        longest = view.shape.index(max(view.shape))
        view = view[(slice(None),) * longest + (slice(None, None, 2),)]
    return view
