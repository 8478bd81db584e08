"""Traced assignment: `x[key] = new`, `np.add.at`, `np.put` and their kin."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from refcomp.ir.sizes import holds_size
from refcomp.ir.types import is_float
from refcomp.tracing import masks
from refcomp.tracing.extents import open_grid
from refcomp.tracing.indexing import window
from refcomp.tracing.keys import Key
from refcomp.tracing.known import known_value
from refcomp.tracing.recording import refuse
from refcomp.tracing.regions import unravelled, write_region
from refcomp.tracing.tracer import (
    Tracer,
    broadcast,
    call_handler,
    cast,
    destination,
    implements,
    is_traced,
    lift,
    reshape,
    transpose,
)


@implements("__setitem__")
def _setitem(x: Tracer, key: Any, new: Any) -> None:
    call_handler("write", "x[...] = ...", x, key, new)


@implements("write")
def _write(x: Tracer, given: Any, new: Any, combine: str | None = None) -> None:
    x.require_writable()
    if masks.holds_traced_mask(given):
        return masks.assign(x, given, new)
    key = Key(given, x.shape)
    region = key.applied_to(x.region)
    if isinstance(new, Tracer) and new.memory is x.memory and new.region == region and not combine:
        return None  # `x[key] += v` has already written through the view, and now assigns it back
    is_dynamic = holds_size((x.shape, region.shape, region.offset))
    if is_dynamic and (x.region != x.memory.whole or 1 in x.shape):
        window(x, key)  # requires that it fits x; the write would see only that it fits the memory
    at, added = key.index_axis, len(key.index_shape)
    shape = (*region.shape[:at], *key.index_shape, *region.shape[at:])
    indexed_first = [*range(at, at + added), *range(at), *range(at + added, len(shape))]
    new = transpose(_fitted(cast(new, x.dtype), shape), indexed_first)
    return write_region(x.memory, region, new, combine)


def _fitted(new: Tracer, shape: tuple[int, ...]) -> Tracer:
    while new.ndim > len(shape) and new.shape[0] == 1:
        new = reshape(new, new.shape[1:])
    return broadcast(new, shape)


@implements("fill")
def _fill(x: Tracer, value: Any) -> None:
    _write(x, ..., value)


# From a ufunc to the op that a scatter combines with.
_COMBINERS = {name: name for name in ("add", "multiply", "maximum", "minimum")}
_COMBINERS |= {"subtract": "add"}
_COMBINERS |= {
    f"{k}_{n}": f"bitwise_{n}" for k in ("bitwise", "logical") for n in ("and", "or", "xor")
}


@implements("ufunc.at")
def _at(ufunc: np.ufunc, a: Any, indices: Any, *operands: Any) -> None:
    """Unlike with `a[indices] += b`, an index that is repeated counts each time."""
    x, name = destination(a), ufunc.__name__
    if masks.holds_traced_mask(indices) or not Key(indices, x.shape).arrays:  # so none is repeated
        x[indices] = ufunc(x[indices], *(b if is_traced(b) else np.asarray(b) for b in operands))
    elif name not in _COMBINERS:
        raise TypeError(f"of the ufuncs, only {', '.join(_COMBINERS)} have a traced .at")
    else:
        new = _as_combined(ufunc, lift(operands[0]), x.dtype)
        _write(x, indices, np.negative(new) if name == "subtract" else new, _COMBINERS[name])


def _as_combined(ufunc: np.ufunc, new: Tracer, dtype: Any) -> Any:
    """NumPy combines in a dtype that holds both sides, and casts back after each element.

    A scatter casts first. That is the same if integers wrap round alike, or if nothing is lost.
    """
    ufunc.resolve_dtypes((dtype, new.dtype, None))  # NumPy refuses what it has no loop for
    name = ufunc.__name__
    wraps_alike = {dtype.kind, new.dtype.kind} <= set("iu") and name not in ("maximum", "minimum")
    if name.startswith("logical_"):
        alike = dtype.kind == "b"
    elif wraps_alike or is_float(dtype) or np.can_cast(new.dtype, dtype):
        alike = True
    else:
        known = known_value(new)
        alike = dtype.kind != "b" and known is not None and (known.astype(dtype) == known).all()
    if not alike:
        raise refuse(
            f"np.{name}.at would combine {dtype} with {new.dtype}, and cast back each time",
            "Give the array and the values one dtype, with .astype.",
        )
    return cast(new, dtype)


def _repeated(values: Any, count: int, dtype: Any) -> Any:
    """`count` of the values, which NumPy repeats as often as it takes."""
    flat: Any = cast(values, dtype).ravel()
    if flat.size == 1:
        return broadcast(flat, (count,))
    return (
        flat[:count] if flat.size >= count else np.tile(flat, math.ceil(count / flat.size))[:count]
    )


@implements(np.put, "put")
def _put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    x, flat = destination(a), lift(ind).ravel()
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError("the modes are raise, wrap and clip")
    if not flat.size or not lift(v).size:
        return
    if not x.size:
        raise IndexError("the array is empty")
    if flat.dtype == bool or mode != "raise":
        flat = flat.astype(np.int64, copy=False)
    if mode != "raise":
        flat = flat % x.size if mode == "wrap" else flat.clip(0, x.size - 1)
    x = x if x.ndim else x[None]
    _write(x, tuple(unravelled(flat, x.shape)), _repeated(v, flat.size, x.dtype))


@implements(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    x = destination(arr)
    if np.ndim(indices) != (1 if axis is None else x.ndim):
        raise ValueError("the array and the indices need the same number of axes")
    if axis is None:
        return _put(x, indices, _fitted(lift(values), np.shape(indices)))
    key = open_grid(x.shape)
    key[normalize_axis_index(axis, x.ndim)] = indices
    return _write(x, tuple(key), values)


@implements("__flat__")
class Flat:
    """`x.flat`: the elements in row-major order, to index and to assign to."""

    def __init__(self, base: Tracer) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Any:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self.base.flatten()[key].copy()

    def __setitem__(self, key: Any, new: Any) -> None:
        if key is ... or isinstance(key, slice):
            picked = range(len(self))[slice(None) if key is ... else key]
            key = np.arange(picked.start, picked.stop, picked.step)
        elif lift(key).dtype == bool:
            key = np.flatnonzero(key)
        call_handler("put", "x.flat[...] = ...", self.base, key, new)


@implements("__setattr__")
def _setattr(x: Tracer, name: str, new: Any) -> None:
    if name == "flat":
        if lift(new).size:
            _setitem(x, ..., reshape(_repeated(new, x.size, x.dtype), x.shape))
    elif name == "real":
        _setitem(x, ..., new)
    elif name == "shape":
        x.become(x.reshape(new))
    elif hasattr(np.ndarray, name):
        raise refuse(f"cannot trace an assignment to .{name}", "Make a new array instead.")
    else:
        raise AttributeError(f"an array has no attribute {name!r}")
