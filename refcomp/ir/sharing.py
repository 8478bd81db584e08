"""Equal weights are kept in memory once (hash-consing), however many graphs and programs use them.

Each new input shape traces or imports a model again, and would otherwise copy all its weights.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary

import numpy as np

from refcomp.ir.paging import chunks, frozen, release
from refcomp.ir.types import Array

LEAST_SHARED_BYTES = 4096
SAMPLED_ELEMENTS = 256
MOST_LOOKALIKES = 4  # arrays with equal samples; a bound keeps the search linear


class SharedArrays:
    """Read-only arrays, found by their contents. Each is forgotten when its last user is gone."""

    def __init__(self, keep: Callable[[Array], Array] = np.asarray) -> None:
        """`keep` gives what is kept of an array with new contents. By default, that is itself."""
        self._arrays: WeakValueDictionary[Hashable, Array] = WeakValueDictionary()
        self._keep = keep

    def share(self, array: Array) -> Array:
        """An earlier array with the same bits, or else what is kept of this one."""
        if array.nbytes < LEAST_SHARED_BYTES:
            return self._kept(array)
        shared = self._find_or_add(array)
        release(array)
        return shared

    def _find_or_add(self, array: Array) -> Array:
        # Hashing a whole model would slow every load. A sample finds the few worth comparing.
        stride = (array.size // SAMPLED_ELEMENTS) | 1  # odd, so that it visits every column
        sample = hash(array.flat[::stride].tobytes())
        for attempt in range(MOST_LOOKALIKES):
            key = array.shape, array.dtype, sample, attempt
            if (earlier := self._arrays.get(key)) is None:
                self._arrays[key] = kept = self._kept(array)
                return kept
            if same_bits(earlier, array):
                return earlier
        return self._kept(array)

    def _kept(self, array: Array) -> Array:
        kept = self._keep(array)
        kept.flags.writeable = False
        return kept


def same_bits(a: Array, b: Array) -> bool:
    """Unlike `==`, this tells 0.0 from -0.0, and finds NaN equal to itself. It copies neither."""
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if a.nbytes < LEAST_SHARED_BYTES:
        return a.tobytes() == b.tobytes()
    same = a is b or all(np.array_equal(left, right) for left, right in chunks(a, b))
    release(a, b)
    return same


CONSTANTS = SharedArrays(frozen)
