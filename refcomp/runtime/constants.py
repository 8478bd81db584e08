"""The memory that kernels read constants from: laid out and packed once, at compile time.

A graph's large constants lie in files (see `ir/paging.py`). Each is released as soon as it has been
packed, so a weight is in memory once, in the form that its kernel reads.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from refcomp.codegen.kernels import Function
from refcomp.ir.paging import identity, release
from refcomp.ir.sharing import SharedArrays
from refcomp.ir.types import Array, inverse
from refcomp.plan import Launch, Plan, Slot
from refcomp.runtime.tables import aligned_bytes

Run: TypeAlias = Callable[[Launch, Mapping[Slot, Array]], object]

_REORDERED = SharedArrays(lambda array: np.array(array, order="C"))
_PACKED = SharedArrays()
_BY_RECIPE: WeakValueDictionary[Hashable, Array] = WeakValueDictionary()


def prepare_constants(
    plan: Plan, functions: Mapping[Launch, Function], run: Run
) -> dict[Slot, Array]:
    """The memory of each constant and packed slot. `run` runs one launch on the given memory."""
    packed: dict[Slot, Array] = {}
    for launch in _largest_first(plan.setup):
        *read, written = launch.args
        recipe = _recipe(functions[launch], read, written)
        if (result := _BY_RECIPE.get(recipe)) is None:
            arrays = {slot: _memory_of(slot, packed) for slot in launch.args}
            run(launch, arrays)
            release(*arrays.values())
            result = _PACKED.share(arrays[written])
            if recipe is not None:
                _BY_RECIPE[recipe] = result
        packed[written] = result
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


def _recipe(function: Function, read: Sequence[Slot], written: Slot) -> Hashable:
    """All that decides a packing's result, so that a second program need not pack it again.

    It is None unless all that is read lies in files, where it can never change.
    """
    sources = [None if slot.data is None else identity(slot.data) for slot in read]
    if None in sources:
        return None
    return function.key, written.type, tuple(sources), tuple(slot.order for slot in read)


def _largest_first(setup: Sequence[Launch]) -> list[Launch]:
    """A weight is in memory twice while it is packed. That costs least before the rest are there.

    One kernel's launches may read each other's results, so they keep their order.
    """
    sizes: Counter[str] = Counter()
    for launch in setup:
        sizes[launch.kernel] += sum(slot.type.nbytes for slot in launch.args)
    return sorted(setup, key=lambda launch: -sizes[launch.kernel])
