"""The caller's dynamic arrays are used where they lie: their outer strides come with the call.

Schedules see every array at its capacity, where `x: float32[12, n<=512, 64]` has the fixed strides
(32768, 64, 1). The caller's `x` has (64 * n, 64, 1), and to copy it would cost more than many
kernels do. So, once the loops are fixed, each access to it is rewritten:

    x[h, i, j]      becomes      start = h * x_stride0;  x.flat[start + 64*i + j]

Only the axes outside a dynamic one are treated so. A vector must not run along them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from refcomp.ir import TensorType
from refcomp.ir.names import Names
from refcomp.ir.sizes import Dim, Size, plain
from refcomp.ir.types import strides_of
from refcomp.loops.emit.routine import Routine
from refcomp.loops.index import Index
from refcomp.loops.lengths import as_index, lengths_in
from refcomp.loops.stage import Apply, Buffer, Instruction, Load, Lookup, Number
from refcomp.loops.statements import For, Sort, Store, map_stores, stores, walk
from refcomp.plan.slots import Slot

if TYPE_CHECKING:
    from refcomp.plan.launches import Launch

FAR = 1 << 48  # elements; no array is larger
INT64 = np.dtype(np.int64)


def outer_axes(slot: Slot) -> list[int]:
    """The long axes whose strides depend on a length."""
    dynamic = [n for n, axis in enumerate(slot.order) if isinstance(slot.type.shape[axis], Size)]
    return [axis for axis in slot.order[: max(dynamic, default=0)] if slot.type.capacity[axis] > 1]


def with_given_strides(
    launches: Sequence[Launch], passed: Sequence[Slot]
) -> tuple[list[Launch], dict[Size, Slot]]:
    """The launches, and the slot in which a call gives each stride that they now use."""
    fixed = {slot for launch in launches for slot in _needing_fixed_strides(launch)}
    names = Names(str(size) for launch in launches for size in launch.routine.lengths)
    strides: dict[Slot, dict[int, Size]] = {}
    slots: dict[Size, Slot] = {}
    for slot in (slot for slot in dict.fromkeys(passed) if slot not in fixed):
        for axis in outer_axes(slot):
            size = strides.setdefault(slot, {})[axis] = plain(Dim(names.fresh("stride"), FAR))
            at_capacity: Any = strides_of(slot.type.capacity, slot.order)[axis]
            type_ = TensorType((), INT64)
            slots[size] = Slot(str(size), "length", type_, (), None, at_capacity, (slot, axis))

    def changed(launch: Launch) -> Launch:
        pairs = zip(launch.routine.buffers, launch.args, strict=False)
        own = {buffer: strides[slot] for buffer, slot in pairs if slot in strides}
        return replace(launch, routine=_rewritten(launch.routine, own)) if own else launch

    return list(map(changed, launches)), slots


def _needing_fixed_strides(launch: Launch) -> Iterator[Slot]:
    """Those with a vector across their outer axes, and those that are written in place.

    A stack of caches keeps fixed strides too: its layers then differ by an offset, and share code.
    """
    body = launch.routine.body
    for buffer, slot in zip(launch.routine.buffers, launch.args, strict=False):
        if not (axes := outer_axes(slot)):
            continue
        lanes = {x.loop.name for x in walk(body) if isinstance(x, For) and x.loop.kind == "vector"}
        accesses = [x for store in stores(body) for x in (store, *store.code)]
        own = [x for x in accesses if isinstance(x, Load | Store) and x.buffer is buffer]
        crossed = any(x.index[axis].names & lanes for x in own for axis in axes)
        if crossed or buffer.overwrites or any(isinstance(x, Sort) for x in own):
            yield slot


def _rewritten(routine: Routine, strides: Mapping[Buffer, Mapping[int, Size]]) -> Routine:
    flat = {
        x: replace(x, type=TensorType((x.type.size,), x.type.dtype), order=(0,)) for x in strides
    }
    names = Names(x.name for store in stores(routine.body) for x in store.code)
    names.taken.update(x.loop.name for x in walk(routine.body) if isinstance(x, For))

    def change(store: Store) -> Store:
        code: list[Instruction] = []

        def add(kind: Any, hint: str, *fields: Any) -> str:
            code.append(kind(names.fresh(hint), *fields))
            return code[-1].name

        def moved(access: Any) -> Any:
            if not isinstance(access, Load | Store) or access.buffer not in strides:
                return access
            index, starts = list(access.index), Index()
            for axis, stride in strides[access.buffer].items():
                factors = [add(Number, "factor", x) for x in (index[axis], as_index(stride))]
                product = add(Apply, "start", "multiply", tuple(factors), INT64)
                starts += Index.var(add(Lookup, "start", product, FAR), FAR)
                index[axis] = Index()
            offset = starts + access.buffer.offset(tuple(index))
            return replace(access, buffer=flat[access.buffer], index=(offset,))

        for instruction in store.code:
            code.append(moved(instruction))
        return replace(moved(store), code=tuple(code))  # type: ignore[no-any-return]

    body = map_stores(routine.body, change)
    buffers = tuple(flat.get(buffer, buffer) for buffer in routine.buffers)
    return replace(routine, body=body, buffers=buffers, lengths=lengths_in(body))
