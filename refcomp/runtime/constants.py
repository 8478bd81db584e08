"""The memory that kernels read constants from: laid out and packed once, at compile time.

A graph's large constants lie in files (see `ir/paging.py`). Each is released as soon as it has been
packed, so a weight is in memory once, in the form that its kernel reads.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from refcomp.ir.paging import release
from refcomp.ir.sharing import SharedArrays
from refcomp.ir.types import Array, inverse
from refcomp.plan import Launch, Plan, Slot
from refcomp.runtime.tables import aligned_bytes

Run: TypeAlias = Callable[[Launch, Mapping[Slot, Array]], object]

_REORDERED = SharedArrays(lambda array: np.array(array, order="C"))
_PACKED = SharedArrays()


def prepare_constants(plan: Plan, run: Run) -> dict[Slot, Array]:
    """The memory of each constant and packed slot. `run` runs one launch on the given memory."""
    packed: dict[Slot, Array] = {}
    for launch in _largest_first(plan.setup):
        arrays = {slot: _memory_of(slot, packed) for slot in launch.args}
        run(launch, arrays)
        release(*arrays.values())
        packed.update((s, _PACKED.share(x)) for s, x in arrays.items() if s.kind == "packed")
    used = {slot for launch in plan.launches for slot in launch.args}
    return {slot: _memory_of(slot, packed) for slot in used if slot.kind in ("constant", "packed")}


def is_in_order(array: Array, slot: Slot) -> bool:
    return array.transpose(slot.order).flags.c_contiguous and array.flags.aligned


def _memory_of(slot: Slot, packed: Mapping[Slot, Array]) -> Array:
    if slot.data is not None:
        if is_in_order(slot.data, slot):
            return slot.data
        return _REORDERED.share(slot.data.transpose(slot.order)).transpose(inverse(slot.order))
    if slot in packed:
        return packed[slot]
    memory = aligned_bytes(slot.type.nbytes)
    memory.fill(0)  # the padding too, so that equal weights are packed to equal bytes
    return memory


def _largest_first(setup: Sequence[Launch]) -> list[Launch]:
    """A weight is in memory twice while it is packed. That costs least before the rest are there.

    One kernel's launches may read each other's results, so they keep their order.
    """
    sizes: Counter[str] = Counter()
    for launch in setup:
        sizes[launch.kernel] += sum(slot.type.nbytes for slot in launch.args)
    return sorted(setup, key=lambda launch: -sizes[launch.kernel])
