"""Equal weights are kept in memory once (hash-consing), however many graphs and programs use them.

Each new input shape traces or imports a model again, and would otherwise copy all its weights.
"""

from __future__ import annotations

from collections.abc import Hashable
from weakref import WeakValueDictionary

import numpy as np

from refcomp.ir.types import Array

LEAST_SHARED_BYTES = 4096
SAMPLED_ELEMENTS = 256
MOST_LOOKALIKES = 4  # arrays with equal samples; a bound keeps the search linear
CHUNK_BYTES = 1 << 20


class SharedArrays:
    """Read-only arrays, found by their contents. Each is forgotten when its last user is gone."""

    def __init__(self) -> None:
        self._arrays: WeakValueDictionary[Hashable, Array] = WeakValueDictionary()

    def share(self, array: Array) -> Array:
        """An earlier array with the same bits, or else this row-major one, made read-only."""
        array.flags.writeable = False
        if array.nbytes < LEAST_SHARED_BYTES:
            return array
        # Hashing a whole model would slow every load. A sample finds the few worth comparing.
        stride = (array.size // SAMPLED_ELEMENTS) | 1  # odd, so that it visits every column
        sample = hash(array.reshape(-1)[::stride].tobytes())
        for attempt in range(MOST_LOOKALIKES):
            earlier = self._arrays.setdefault((array.shape, array.dtype, sample, attempt), array)
            if earlier is array or _same_bits(earlier, array):
                return earlier
        return array


def _same_bits(a: Array, b: Array) -> bool:
    left, right = a.reshape(-1).view(np.uint8), b.reshape(-1).view(np.uint8)
    chunks = (slice(start, start + CHUNK_BYTES) for start in range(0, a.nbytes, CHUNK_BYTES))
    return all(np.array_equal(left[chunk], right[chunk]) for chunk in chunks)


CONSTANTS = SharedArrays()
