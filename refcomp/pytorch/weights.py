"""Seeing that a weight has changed, so that a program can keep its own packed copy until then.

A tensor's version counter misses writes through `.data` or through NumPy. Only the contents tell,
so they are read on each call. That costs less than packing them again, which also writes them.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numba
import numpy as np

from refcomp.codegen.cache import require_jit
from refcomp.pytorch.tensors import Tensor, to_read, torch


def fingerprint(weight: Tensor, freezing: bool) -> Hashable:
    """What differs once the weight does. With `freezing`, the version counter is trusted."""
    if freezing and not weight.is_inference():  # those have no counter
        # A weak reference keeps a later storage from passing for this one.
        storage = torch.multiprocessing.reductions.StorageWeakRef(weight.untyped_storage())
        return storage, weight.storage_offset(), weight._version
    require_jit()
    raw = to_read(weight).ravel("K").view(np.uint8)
    whole = raw.size - raw.size % 8
    return _checksum(raw[:whole].view(np.uint64)), raw[whole:].tobytes()


@numba.njit(nogil=True)  # type: ignore[untyped-decorator]
def _checksum(words: Any) -> Any:
    """The sum of each word mixed with its position, by SplitMix64. A sum vectorises."""
    total = np.uint64(0)
    for position in range(words.size):
        x = words[position] + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
        x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        total += x ^ (x >> np.uint64(31))
    return total
