"""Keeping Python's garbage collector from taking a sixth of a compile.

By default it runs after every 700 new objects, and now and then visits every object in the process.
A compile makes millions, and most of the long-lived ones are numba's modules, which never go.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_PER_COLLECTION = 100_000


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Of threads that overlap here, the first changes the setting, and restores it."""
    before = gc.get_threshold()
    changes = 0 < before[0] < OBJECTS_PER_COLLECTION
    try:
        if changes:
            gc.set_threshold(OBJECTS_PER_COLLECTION)
        yield
    finally:
        if changes:
            gc.set_threshold(*before)
