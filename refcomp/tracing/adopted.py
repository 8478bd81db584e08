"""Plain arrays that `rc.asarray` brought into a trace.

In NumPy, `asarray(a)` is `a` itself. A traced write cannot reach the plain array, so the trace
treats every later use of that array as a use of the tracer, and warns of what it cannot mend.
"""

from __future__ import annotations

import gc
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp.ir import Value
from refcomp.ir.builder import source_line, user_frame, warn
from refcomp.ir.sharing import same_bits
from refcomp.ir.types import Array


@dataclass
class _Adoption:
    array: Array
    tracer: Any
    first: Value
    origin: str

    @property
    def written(self) -> bool:
        return bool(self.tracer.memory.writes)


class Adopted:
    def __init__(self) -> None:
        self._by_owner: dict[int, list[_Adoption]] = {}

    def add(self, array: Array, tracer: Any) -> None:
        adoption = _Adoption(array, tracer, tracer.latest, source_line(user_frame()))
        self._by_owner.setdefault(id(_owner(array)), []).append(adoption)

    def tracer_for(self, array: Array) -> Any:
        """The tracer that stands for this very memory, if the plain array still agrees with it."""
        for adoption in reversed(self._by_owner.get(id(_owner(array)), ())):
            if adoption.array.__array_interface__ == array.__array_interface__:
                if same_bits(np.asarray(adoption.first.data, array.dtype), array):
                    return adoption.tracer
                if not adoption.written:
                    return None
            if adoption.written and np.shares_memory(adoption.array, array):
                warn(
                    f"a plain array is used after a traced write to it, made at {adoption.origin}",
                    "Use only the array that rc.asarray returned, and take views from that.",
                )
        return None

    def release(self) -> list[tuple[weakref.ref[Any], str]]:
        """Let go of every array. The written ones come back as weak references, with origins."""
        adoptions = [adoption for group in self._by_owner.values() for adoption in group]
        self._by_owner.clear()
        return [(weakref.ref(_owner(a.array)), a.origin) for a in adoptions if a.written]


def warn_if_alive(written: list[tuple[weakref.ref[Any], str]]) -> None:
    """An array that the function made for itself is gone by now. Any other was meant as state."""
    if any(array() is not None for array, _ in written):
        gc.collect()  # it may be held only by a cycle
    for array, origin in written:
        if array() is not None:
            warn(
                "a plain array is written through rc.asarray and outlives the trace, "
                f"but no call will change it: {origin}",
                "Pass it in as an argument, and write to that.",
            )


def _owner(array: Array) -> Any:
    """What keeps the memory alive: an array, or an object such as a PyTorch tensor."""
    owner: Any = array
    while isinstance(owner, np.ndarray) and type(owner.base).__weakrefoffset__:
        owner = owner.base
    return owner
