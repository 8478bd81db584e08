"""Keys: what stands between the brackets of `x[...]`, spelled out axis by axis."""

from __future__ import annotations

import operator
from collections.abc import Hashable
from typing import Any

import numpy as np

from refcomp.ir.sizes import Size, highest, holds_size
from refcomp.ir.types import Shape
from refcomp.tracing.extents import as_extent, common_shape
from refcomp.tracing.known import known_value
from refcomp.tracing.memory import Pick, Region
from refcomp.tracing.positions import TracedSlice, resolved_slice
from refcomp.tracing.spans import Span, count_of, position_in
from refcomp.tracing.tracer import Tracer, adopted_tracer, is_traced, lift


class Key:
    """A key for an array of a given shape.

    Its `entries` hold None, `...`, and for each axis one of: an int from 0, a range, a traced
    slice, or an index array. The `...` stands for no axis, but it separates index arrays. With
    dynamic sizes, a `Size` may stand for an int and a `Span` for a range.

    >>> Key((None, -1, ..., slice(1, None)), (4, 5, 6)).entries
    [None, 3, range(0, 5), Ellipsis, range(1, 6)]
    """

    def __init__(self, key: Any, shape: Shape) -> None:
        given = as_entries(key)
        self.copies = any(map(_makes_a_copy, key if isinstance(key, tuple) else (key,)))
        """Whether NumPy calls this advanced indexing, whose result is no view."""
        entries, mask_extents = _without_masks(given)
        missing = len(shape) - len(_per_axis(entries))
        dots = [position for position, entry in enumerate(entries) if entry is ...]
        if missing < 0 or len(dots) > 1:
            raise IndexError(f"too many indices for an array with {len(shape)} axes")
        at = dots[0] if dots else len(entries)
        entries[at:at] = [slice(None)] * missing
        for entry, extent in zip(_per_axis(entries), shape, strict=True):
            if (length := mask_extents.get(id(entry), extent)) != extent:
                raise IndexError(f"a mask of length {length} does not fit an axis of size {extent}")
        extents = iter(shape)
        self.entries: list[Any] = [
            e if e is None or e is ... else _resolved(e, next(extents)) for e in entries
        ]
        self.per_axis = _per_axis(self.entries)
        self.arrays = [entry for entry in self.entries if is_array(entry)]
        self.index_shape: Shape = common_shape(*(array.shape for array in self.arrays))

    @property
    def index_axis(self) -> int:
        """Where the index arrays' axes stand in the result: first, if anything separates them."""
        advanced = [n for n, e in enumerate(self.entries) if is_array(e) or is_position(e)]
        if not advanced or advanced[-1] - advanced[0] >= len(advanced):
            return 0
        return sum(entry is not ... for entry in self.entries[: advanced[0]])

    def applied_to(self, region: Region) -> Region:
        """The part of a region that it picks. Each index array becomes a pick."""
        axes: list[tuple[int, int]] = []
        moves, picks = [], list(region.picks)
        sources = zip(region.shape, region.strides, strict=True)
        for entry in self.entries:
            if entry is None:
                axes.append((1, 0))
            if entry is None or entry is ...:
                continue
            extent, stride = next(sources)
            if isinstance(entry, TracedSlice):
                picks.append(Pick(entry, _source(entry), extent - entry.span, stride))
                entry = entry.offsets
            if isinstance(entry, range | Span):
                axes.append((count_of(entry), entry.step * stride))
                moves.append((entry.start, stride))
            elif is_position(entry):
                moves.append((entry, stride))
            else:
                picks.append(Pick(entry, _source(entry), extent, stride))
        shape, strides = tuple(n for n, _ in axes), tuple(s for _, s in axes)
        offset = region.offset + sum(distance * stride for distance, stride in moves)
        all_moves = (*region.moves, *(move for move in moves if move[0] != 0))
        return Region(shape, strides, offset, tuple(picks), all_moves, region.is_merged)


def as_entries(key: Any) -> list[Any]:
    """A key's parts, with lists as arrays, and with known masks and integers as plain ones."""
    entries = []
    for entry in key if isinstance(key, tuple) else (key,):
        if is_traced(entry) or (holds_size(entry) and not isinstance(entry, Size)):
            entry = lift(entry)
            known = known_value(entry) if entry.dtype == bool or not entry.ndim else None
            entry = entry.as_array() if known is None else known  # a later write must not change it
        elif not (entry is None or entry is ... or isinstance(entry, slice | Size)):
            entry = _plain_index(entry)
        entries.append(entry)
    return entries


def _plain_index(entry: Any) -> Any:
    if isinstance(entry, np.ndarray):  # it may have been written to through rc.asarray
        adopted = adopted_tracer(entry)
        return entry if adopted is None else as_entries(adopted)[0]
    array = np.asarray(entry)
    if array.dtype == object and not array.ndim:
        return operator.index(entry)
    return array if array.size else array.astype(np.int64)


def is_array(entry: Any) -> bool:
    return isinstance(entry, Tracer | np.ndarray)


def is_position(entry: Any) -> bool:
    return isinstance(entry, int | Size)


def _makes_a_copy(entry: Any) -> bool:
    if isinstance(entry, Tracer):
        return not entry.is_scalar
    return not (entry is None or entry is ... or isinstance(entry, slice)) and (
        isinstance(entry, np.ndarray) or np.iterable(entry)
    )


def _without_masks(given: list[Any]) -> tuple[list[Any], dict[int, int]]:
    """A mask becomes index arrays. By their identities, also the extents that they must meet."""
    entries, extents = [], {}
    for entry in given:
        if is_array(entry) and entry.dtype == bool:
            if not entry.ndim:
                raise IndexError("a bare True or False is no index; use None to add an axis")
            for positions, extent in zip(np.nonzero(entry), entry.shape, strict=True):
                entries.append(positions)
                extents[id(positions)] = extent
        else:
            entries.append(entry)
    return entries, extents


def _per_axis(entries: list[Any]) -> list[Any]:
    return [entry for entry in entries if entry is not None and entry is not ...]


def _resolved(entry: Any, extent: int) -> Any:
    if isinstance(entry, slice):
        picked = resolved_slice(entry, extent)
        if isinstance(picked, TracedSlice | Span) or len(picked) > 1:
            return picked
        return range(picked[0], picked[0] + 1) if picked else range(0)
    if is_array(entry) and entry.dtype.kind not in "iu":
        raise IndexError(f"an index must be an integer or a mask, not {entry.dtype}")
    if holds_size((entry, extent)):
        return _resolved_dynamic(entry, extent)
    if not np.ndim(entry) and not isinstance(entry, Tracer):
        if not -extent <= int(entry) < extent:
            raise IndexError(f"index {entry} is out of range for an axis of size {extent}")
        return int(entry) % extent
    if isinstance(entry, Tracer):
        if entry.size != 0 and not extent:
            raise IndexError("no index is in range for an axis of size 0")
        return entry
    require_known_in_range(entry, extent)
    return entry.astype(np.int64)


def _resolved_dynamic(entry: Any, extent: Any) -> Any:
    """Whether it is in range is checked at each call: an array's elements like any traced ones."""
    if isinstance(entry, Tracer) or np.ndim(entry):
        return lift(entry)
    position = position_in(as_extent(entry), extent)
    if highest(position) < 0 or highest(extent - 1 - position) < 0:
        raise IndexError(f"index {entry} is out of range for an axis of size {extent}")
    return position


def require_known_in_range(indices: Any, extent: int) -> None:
    """An index that is known now is checked now, as far as the axis is."""
    np.broadcast_to(False, highest(extent))[indices]


def _source(entry: Any) -> Hashable:
    if isinstance(entry, TracedSlice):
        return entry.start.latest, entry.stop.latest, entry.step
    return entry.latest if isinstance(entry, Tracer) else id(entry)
