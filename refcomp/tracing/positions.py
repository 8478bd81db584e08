"""Indices that are data: a traced integer, and a slice such as `x[2 * i : 2 * i + 8]`.

A shape cannot depend on data, so such a slice must have the same length wherever it starts. That
is shown by following its two bounds back through the graph until all but a constant cancels.
"""

from __future__ import annotations

import operator
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp.ir import Node, Value
from refcomp.ir.sizes import Size, highest, holds_size
from refcomp.ops.iota import IOTA
from refcomp.tracing.extents import count_up
from refcomp.tracing.known import known_value
from refcomp.tracing.memory import Pick
from refcomp.tracing.recording import Recording, current, refuse
from refcomp.tracing.spans import Span, span_of
from refcomp.tracing.tracer import Tracer, cast

MOST_COMPARED = 200  # nodes, to show that two values are the same


@dataclass(frozen=True, eq=False)
class TracedSlice:
    """`start:stop:step` along an axis of size `extent`, where `stop - start` is `distance`."""

    start: Any
    stop: Any
    step: int
    distance: int
    extent: int

    @property
    def offsets(self) -> Any:
        """Of its elements, from the lowest: a range, or a `Span`."""
        if isinstance(self.distance, Size) and self.step == 1:
            return Span(0, 1, self.distance)
        length = len(range(0, self.distance, self.step))
        return range(0, length * abs(self.step), abs(self.step))[:: 1 if self.step > 0 else -1]

    @property
    def span(self) -> int:
        if isinstance(self.offsets, Span):
            return self.distance - 1
        return int(max(self.offsets[0], self.offsets[-1]))

    def lowest(self) -> tuple[Any, Any]:
        """Its lowest position, and whether NumPy's slice has all the elements that this one has.

        It has fewer if it runs off the axis, or if only one of its bounds counts from the end.
        """
        start, stop = as_int64(self.start), as_int64(self.stop)
        lowest = np.where(start < 0, start + self.extent, start)
        lowest = lowest if self.step > 0 else lowest - self.span
        fits = (lowest >= 0) & (lowest < self.extent - self.span) & ((start < 0) == (stop < 0))
        return lowest, fits & (stop - start == self.distance)  # a narrow integer may have wrapped

    def positions(self) -> Any:
        """Of its elements. If it does not fit, they are all just past the end."""
        lowest, fits = self.lowest()
        is_dynamic = isinstance(self.offsets, Span)
        offsets = count_up(self.distance) if is_dynamic else np.array(self.offsets)
        return np.where(fits, lowest + offsets, self.extent)


def resolved_slice(key: slice, extent: int) -> range | Span | TracedSlice:
    """The positions that a slice picks."""
    bounds = key.start, key.stop
    if not any(isinstance(x, Tracer) and known_value(x) is None for x in bounds):
        return span_of(key, extent) if holds_size((*bounds, extent)) else range(extent)[key]
    distance = None
    if all(isinstance(x, Tracer) for x in bounds):
        if any(x.ndim or x.dtype.kind not in "iu" for x in bounds):
            raise TypeError("a slice's bounds must be integers")
        difference = Counter([key.stop.value])
        difference[key.start.value] -= 1
        distance = _constant_sum(difference, current())
    if distance is None:
        raise refuse(
            "the length of this slice would depend on the data",
            "A traced slice needs a fixed length, as in x[i : i + 8]. For x[:n], keep the whole "
            "axis and mask it: np.where(np.arange(len(x)) < n, x, 0).",
        )
    step = 1 if key.step is None else operator.index(key.step)
    found = TracedSlice(key.start.as_array(), key.stop.as_array(), step, distance, extent)
    if found.offsets and highest(extent - 1 - found.span) < 0:
        raise IndexError(f"a slice over {found.span + 1} elements cannot fit in {extent}")
    return found if found.offsets else range(0)


def position_of(pick: Pick) -> tuple[Any, Any]:
    """A pick's position counted from 0, and whether it is in range. None if it surely is."""
    if isinstance(pick.index, TracedSlice):
        return pick.index.lowest()
    if not isinstance(pick.index, Tracer):
        return pick.index % pick.count, None
    index = as_int64(pick.index)
    position = np.where(index < 0, index + pick.count, index)
    return position, (position >= 0) & (position < pick.count)


def as_int64(index: Any) -> Any:
    """A huge unsigned index stays out of range, instead of becoming a negative one."""
    if index.dtype == np.uint64:
        index = np.minimum(index, np.uint64(np.iinfo(np.int64).max))
    return cast(index, np.int64)


def _constant_sum(terms: Counter[Value], recording: Recording) -> int | None:
    """The sum of each value times its count, if that is a constant or a dynamic size.

    The newest value is replaced by its operands, so that common terms cancel as soon as they can:
    `(i + 1) * 4 - i * 4` becomes `(i + 1) * 4 - 4 i`, then `4 (i + 1) - 4 i`, then 4.
    """
    constant, left = 0, Counter[Value]()
    while terms:
        value = max(terms, key=lambda value: recording.sequence.get(value, -1))
        if not (factor := terms.pop(value)):
            continue
        node = recording.builder.producer(value)
        if (known := _known_integer(recording, value)) is not None:
            constant += factor * known
        elif node and node.op == IOTA:
            constant += factor * node.attrs["start"]
        elif node and (parts := _linear_parts(recording, node)):
            for operand, scale in parts:
                terms[operand] += factor * scale
        else:
            left[next((x for x in left if same_value(x, value, recording)), value)] += factor
    outside = {inner: outer for outer, inner in recording.captures.items()}
    if not any(left.values()):
        return constant
    if recording.outer is None or any(n and x not in outside for x, n in left.items()):
        return None
    rest = _constant_sum(Counter({outside[x]: n for x, n in left.items() if n}), recording.outer)
    return None if rest is None else constant + rest


def _known_integer(recording: Recording, value: Value) -> int | None:
    data = known_value(Tracer(recording, value))
    return None if data is None else int(data.item())


def _linear_parts(recording: Recording, node: Node) -> list[tuple[Value, int]]:
    """A node's result as a sum of multiples of its operands, or nothing if it is not one."""
    if any(x.size != 1 or x.dtype.kind not in "iu" for x in node.operands):
        return []
    scales = {"add": (1, 1), "subtract": (1, -1), "negative": (-1,), "cast": (1,), "reshape": (1,)}
    if node.op in scales:
        return list(zip(node.operands, scales[node.op], strict=True))
    if node.op == "multiply":
        for x, factor in (node.operands, node.operands[::-1]):
            if (scale := _known_integer(recording, factor)) is not None:
                return [(x, scale)]
    return []


def same_value(a: Value, b: Value, recording: Recording) -> bool:
    """Whether two values are computed alike, as when `x > 0` is written twice."""
    pending, seen = [(a, b)], set[tuple[Value, Value]]()
    while pending and len(seen) < MOST_COMPARED:
        a, b = pair = pending.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        first, second = recording.builder.producer(a), recording.builder.producer(b)
        if a.type != b.type:
            return False
        if a.data is not None and b.data is not None:
            if a.data.tobytes() != b.data.tobytes():
                return False
        elif first and second and _signature(first) == _signature(second):
            pending += zip(first.operands, second.operands, strict=True)
        else:
            return False
    return not pending


def _signature(node: Node) -> tuple[Any, ...]:
    attrs = {key: id(x) if hasattr(x, "nodes") else repr(x) for key, x in node.attrs.items()}
    return node.op, len(node.operands), attrs
