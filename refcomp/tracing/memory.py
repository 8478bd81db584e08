"""What NumPy knows of an array besides its elements: whose memory it is, and which part.

A graph has no mutation, so a `Memory` holds its *current* value, and a write replaces that. A view
is a `Region` of a memory: an offset and strides, exactly as in NumPy. However long the chain of
slices, transposes and reshapes that made it, a write through it is one update of the memory.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from refcomp.ir import Value
from refcomp.ir.builder import source_line, user_frame
from refcomp.ir.sizes import Size, capacity, exact_quotient, holds_size
from refcomp.ir.types import Order, Shape, row_major, strides_of
from refcomp.ops.view import regrouped_axes
from refcomp.tracing.recording import Recording, current, refuse

CLOCK = itertools.count()
"""Its ticks tell a memory that a call made from one that the call was given."""


@dataclass(frozen=True)
class Pick:
    """A choice among `count` positions that are `stride` apart, made by an index's data."""

    index: Any = field(compare=False)  # an array, a tracer, or a traced slice
    source: Hashable  # equal only for equal indices
    count: int
    stride: int


@dataclass(frozen=True)
class Region:
    """Element `i, j` is at `offset + i * strides[0] + j * strides[1]`, plus what the picks add."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0
    picks: tuple[Pick, ...] = ()
    # Only dynamic axes need these two; see `spans.py`.
    moves: tuple[tuple[Any, int], ...] = field(default=(), compare=False)  # the offset's terms
    is_merged: bool = field(default=False, compare=False)  # one stride may cross several axes

    def transposed(self, perm: Sequence[int]) -> Region:
        shape, strides = (tuple(of[axis] for axis in perm) for of in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def broadcast(self, shape: Shape) -> Region:
        kept = [s if capacity(n) > 1 else 0 for n, s in zip(self.shape, self.strides, strict=True)]
        return replace(self, shape=shape, strides=(0,) * (len(shape) - len(kept)) + tuple(kept))

    def diagonal(self, first: int, second: int) -> Region:
        """Two axes are walked together, as a new last axis."""
        rest = self.transposed([n for n in range(len(self.shape)) if n not in (first, second)])
        return replace(
            self,
            shape=(*rest.shape, min(self.shape[first], self.shape[second])),
            strides=(*rest.strides, self.strides[first] + self.strides[second]),
            is_merged=True,
        )

    def reshaped(self, shape: Shape) -> Region | None:
        """None if no strides can give this shape, which is when NumPy's reshape copies.

        >>> columns = Region((4, 3), strides=(6, 1))  # x[:, :3] of a 4 by 6 array
        >>> columns.reshaped((2, 2, 3)).strides, columns.reshaped((12,))
        ((12, 6, 1), None)
        """
        if 0 in shape:
            return replace(self, shape=shape, strides=(0,) * len(shape))
        runs, strides = self._runs(), []
        left, stride = 1, 0
        for extent in reversed(shape):
            if left == 1 and capacity(extent) > 1:
                left, stride = runs.pop()
            left = exact_quotient(left, extent)
            if left is None or (isinstance(extent, Size) and left != 1):  # or a stride is dynamic
                return None
            strides.append(stride)
            stride *= capacity(extent)
        merges = any(len(axes) > 1 for axes, _ in regrouped_axes(self.shape, shape))
        is_merged = self.is_merged or merges
        return replace(self, shape=shape, strides=tuple(reversed(strides)), is_merged=is_merged)

    @property
    def is_contiguous(self) -> bool:
        return [stride for _, stride in self._runs()] in ([], [1])

    def _runs(self) -> list[tuple[int, int]]:
        """The extents and strides, with neighbours merged where one continues the other."""
        runs: list[tuple[int, int]] = []
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if capacity(extent) > 1:
                continues = runs and runs[-1][1] == extent * stride
                runs.append((runs.pop()[0] * extent if continues else extent, stride))
        return runs


class Memory:
    """What an array and its views share."""

    __slots__ = ("argument", "born", "doubt", "order", "recording", "value", "writes")

    def __init__(self, recording: Recording, value: Value) -> None:
        self.recording, self.value = recording, value
        self.born, self.writes = next(CLOCK), 0
        self.argument = ""
        """Its name, if the caller will see a write."""
        self.order: Order | None = None
        """The order in which NumPy would store it, with no gaps. None if that is not certain."""
        if sum(capacity(extent) > 1 for extent in value.shape) < 2:
            self.order = row_major(value.ndim)
        self.doubt: Doubt | None = None

    @property
    def assumed_order(self) -> Order:
        """Without a reshape, views share the same elements in any order."""
        return self.order or row_major(self.value.ndim)

    @property
    def whole(self) -> Region:
        return Region(self.value.shape, strides_of(self.value.type.capacity, self.assumed_order))

    def may_be_part_of(self, base: Memory) -> None:
        base.doubt = base.doubt or Doubt(base)
        self.doubt, self.born = base.doubt, base.born

    def require_certain(self) -> None:
        if self.doubt and self.doubt.writer not in (None, self):
            raise refuse(
                f"it is not certain whether this array saw the write at {self.doubt.last_write}, "
                "because a reshape may be a view or a copy",
                self.doubt.advice,
            )

    def store(self, value: Value) -> None:
        if self.recording is not current():
            raise refuse(
                "the function of a loop or a branch writes to an array that it closes over",
                "Make the array a carry or an operand, write to that, and return it. It is a copy, "
                "so store it afterwards with x[...] = result.",
            )
        if self.doubt:
            self.doubt.note_write(self)
        self.value = value
        self.writes += 1


class Forwarded(Memory):
    """A copy of some of another memory's elements, whose writes `forward` passes on."""

    __slots__ = ("_base", "_forward", "_writes_seen")

    def __init__(self, own: Memory, base: Memory, forward: Callable[[], object]) -> None:
        super().__init__(own.recording, own.value)
        self._base, self._forward, self._writes_seen = base, forward, base.writes

    def require_certain(self) -> None:
        super().require_certain()
        if self._writes_seen != self._base.writes:
            raise refuse("this view is used after its base changed", "Take the view again.")

    def store(self, value: Value) -> None:
        super().store(value)
        self._forward()
        self._writes_seen = self._base.writes


class Doubt:
    """Memories that NumPy may or may not share, because a reshape met strides that are not certain.

    All is well until one of them is written. From then on, only that one can be used.
    """

    def __init__(self, first: Memory) -> None:
        self.first = first
        self.writer: Memory | None = None
        self.last_write = ""

    @property
    def advice(self) -> str:
        return _SETTLE_DYNAMIC if holds_size(self.first.value.shape) else _SETTLE_IT

    def note_write(self, writer: Memory) -> None:
        first = self.first
        if writer is not first and (first.argument or first.recording is not writer.recording):
            raise refuse(
                f"it is not certain whether this write reaches {first.argument or 'its base'}, "
                "because a reshape may be a view or a copy",
                self.advice,
            )
        self.writer, self.last_write = writer, source_line(user_frame())
        writer.doubt = None  # the others keep this one; a later reshape starts afresh


_SETTLE_IT = (
    "For a copy, write x.reshape(...).copy(). For a view, reshape a contiguous array: "
    "x = x.copy() first, or pass np.ascontiguousarray(x) as the argument."
)
_SETTLE_DYNAMIC = (
    "With a dynamic axis that can differ from call to call. For a copy, write "
    "x.reshape(...).copy(). To change x, assign to it: x[...] = y.reshape(x.shape)."
)
