"""Indexing by a traced mask. `x[mask]` has a length that depends on the data, so it is never made.

A `Selection` keeps the mask beside *all* the elements, and computes on all of them. The mask counts
only at the end, in an assignment or a reduction:

    y[mask] = 2 * x[mask]    ->    y = where(mask, 2 * x, y)
    x[mask].sum()            ->    sum(x, where=mask)
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from refcomp.ir.builder import source_line, user_frame
from refcomp.ir.types import DType
from refcomp.ops.rules import highest, lowest
from refcomp.tracing.arithmetic import harmless_where
from refcomp.tracing.keys import as_entries, is_array, is_position
from refcomp.tracing.positions import same_value
from refcomp.tracing.recording import current, refuse
from refcomp.tracing.tracer import Tracer, cast, is_traced, lift, reshape


def _shaped_by_data(selection: Selection | None = None, *args: Any, **kwargs: Any) -> NoReturn:
    problem = "cannot use a traced mask here: the result's shape would depend on the data"
    if selection is not None and selection.origin != source_line(user_frame()):
        problem += f"\n  {selection.origin}"
    raise refuse(
        problem,
        "Keep the shape, with np.where(mask, x, 0). What x[mask] allows is elementwise work, "
        "reductions, and assignment through the same mask.",
    )


class Selection(NDArrayOperatorsMixin):
    """`x[mask]`. In `full`, the mask's axes stand where NumPy has the one selected axis.

    `after` counts the axes that follow. For `x[4,5,3]` and `mask[4,5]`, NumPy has `[n,3]`.
    """

    is_selection = True

    def __init__(self, full: Any, mask: Tracer, after: int) -> None:
        self.full, self.mask, self.after = full, mask, after
        self.origin = source_line(user_frame())

    @property
    def dtype(self) -> DType:
        return self.full.dtype  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        return int(self.full.ndim) - self.mask.ndim + 1

    @property
    def axis(self) -> int:
        """The selected axis."""
        return self.ndim - 1 - self.after

    @property
    def where(self) -> Tracer:
        """The mask, to broadcast against `full`."""
        return reshape(self.mask, self.mask.shape + (1,) * self.after)

    def holding(self, full: Any) -> Selection:
        return Selection(full, self.mask, self.after)

    def aligned(self, x: Any) -> Any:
        """Another operand, to broadcast against `full` as it would against the selection."""
        if isinstance(x, Selection):
            if x.after != self.after or not same_value(x.mask.value, self.mask.value, current()):
                _shaped_by_data(self)
            return x.full
        if x is None or isinstance(x, type | np.dtype | str) or np.isscalar(x):
            return x
        x = lift(x)
        if (at := x.ndim - 1 - self.after) < 0:
            return x
        if x.shape[at] != 1:
            _shaped_by_data(self)
        return reshape(x, x.shape[:at] + (1,) * self.mask.ndim + x.shape[at + 1 :])

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        outs = options.get("out", ())
        if method != "__call__" or not all(isinstance(out, Selection) for out in outs):
            _shaped_by_data(self)
        if ufunc is np.matmul and inputs[0] is self and self.after and not outs:
            return self._times(inputs[1])
        if ufunc.signature or "where" in options:
            _shaped_by_data(self)
        operands = [self.aligned(x) for x in inputs]
        operands = harmless_where(self.where, ufunc, operands)
        if outs:
            options["out"] = tuple(map(self.aligned, outs))
        result = ufunc(*operands, **options)
        results = outs or tuple(map(self.holding, result if ufunc.nout > 1 else [result]))
        return results if ufunc.nout > 1 else results[0]

    def _times(self, matrix: Any) -> Selection:
        if isinstance(matrix, Selection) or np.ndim(matrix) > 2:
            _shaped_by_data(self)
        return Selection(self.full @ matrix, self.mask, self.after + np.ndim(matrix) - 2)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if name in _ELEMENTWISE and not {"out", "shape"} & set(kwargs):
            options = {key: self.aligned(x) for key, x in kwargs.items()}
            return self.holding(function(*map(self.aligned, args), **options))
        if name in _REDUCTIONS and args and args[0] is self:
            return self._reduced(name, *args[1:], **kwargs)
        if name == "norm" and len(args) == 1 and kwargs.get("ord") is None:
            kwargs.pop("ord", None)
            return np.sqrt((self * (self * 1.0)).sum(**kwargs))
        return _shaped_by_data(self)

    def _reduced(self, name: str, axis: Any = None, *args: Any, **options: Any) -> Any:
        if {"where", "out"} & set(options):
            _shaped_by_data(self)
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        masked = range(self.axis, self.axis + self.mask.ndim)
        in_full = [n if n < self.axis else n + len(masked) - 1 for n in axes if n != self.axis]
        reduce, keepdims = getattr(np, name), options.get("keepdims", False)
        if self.axis not in axes:
            dropped = 0 if keepdims else sum(n > self.axis for n in axes)
            full = reduce(self.full, tuple(in_full), *args, **options)
            return Selection(full, self.mask, self.after - dropped)
        must_have_one = name in _EXTREMES and options.get("initial") is None
        if must_have_one:
            options["initial"] = _EXTREMES[name](self.dtype)
        result = reduce(self.full, (*in_full, *masked), *args, where=self.where, **options)
        if must_have_one:  # NumPy raises an error if none is selected, and so does this index
            result = np.take(result[None], cast(~self.mask.any(), np.int64), 0)
        if keepdims:
            result = reshape(result, result.shape[: self.axis] + result.shape[masked[-1] :])
        return result

    def __getitem__(self, key: Any) -> Selection:
        inner = self._key_of_full(key)
        full = self.full[inner]
        return Selection(full, self.mask, full.ndim - self.axis - self.mask.ndim)

    def __setitem__(self, key: Any, new: Any) -> None:
        part = self[key]
        part.full[...] = part.aligned(new)

    def _key_of_full(self, key: Any) -> tuple[Any, ...]:
        """A key may slice and add axes only after the selected one."""
        entries = list(key) if isinstance(key, tuple) else [key]
        if not all(e is None or e is ... or isinstance(e, int | slice) for e in entries):
            _shaped_by_data(self)
        if ... in entries:
            at, used = entries.index(...), sum(e is not None for e in entries) - 1
            entries[at : at + 1] = [slice(None)] * (self.ndim - used)
        if entries[: self.axis + 1] != [slice(None)] * (self.axis + 1):
            _shaped_by_data(self)
        return (slice(None),) * (self.mask.ndim - 1) + tuple(entries)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        if name not in _ELEMENTWISE and name not in _REDUCTIONS:
            _shaped_by_data(self)
        function = getattr(np, name)
        return lambda *args, **kwargs: self.__array_function__(function, (), (self, *args), kwargs)

    __array__ = __len__ = __iter__ = __bool__ = __int__ = __float__ = __index__ = _shaped_by_data

    def __repr__(self) -> str:
        return f"<traced selection from {self.full.latest.type}>"


_ELEMENTWISE = {"where", "clip", "astype", "copy", "round", "around", "nan_to_num", "isclose"}
_ELEMENTWISE |= {"zeros_like", "ones_like", "full_like"}
_EXTREMES = {"max": lowest, "amax": lowest, "min": highest, "amin": highest}
_REDUCTIONS = {"sum", "prod", "mean", "var", "std", "any", "all", *_EXTREMES}


def holds_traced_mask(key: Any) -> bool:
    parts = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, Selection) for part in parts):
        _shaped_by_data()
    return is_traced(key) and any(map(_is_traced_mask, as_entries(key)))


def _is_traced_mask(entry: Any) -> bool:
    return isinstance(entry, Tracer) and entry.dtype == bool


def _selection(x: Tracer, key: Any) -> Selection:
    """A selection whose `full` is a view of `x`."""
    entries = as_entries(key)
    arrays = [n for n, e in enumerate(entries) if is_array(e) and (e.ndim or e.dtype == bool)]
    if len(arrays) > 1:
        _shaped_by_data()
    at, mask = arrays[0], entries[arrays[0]]
    advanced = [n for n, entry in enumerate(entries) if is_array(entry) or is_position(entry)]
    entries = [entry[()] if is_array(entry) and not entry.ndim else entry for entry in entries]
    before, behind = entries[:at], entries[at + 1 :]
    dots = [] if any(entry is ... for entry in entries) else [...]
    whole: list[Any] = [slice(None)] * mask.ndim if mask.ndim else [None]
    view: Any = x[(*before, *whole, *behind, *dots)]
    mask = reshape(mask, mask.shape or (1,))
    if any(entry is ... for entry in before):
        first = view.ndim - mask.ndim - sum(e is None or isinstance(e, slice) for e in behind)
    else:
        first = sum(e is None or isinstance(e, slice) for e in before)
    if view.shape[first : first + mask.ndim] != mask.shape:
        raise IndexError(f"a mask of shape {mask.shape} does not fit an array of {x.shape}")
    if advanced[-1] - advanced[0] >= len(advanced):  # as with index arrays that stand apart
        view, first = np.moveaxis(view, range(first, first + mask.ndim), range(mask.ndim)), 0
    return Selection(view, mask, view.ndim - first - mask.ndim)


def select(x: Tracer, key: Any) -> Selection:
    """`x[key]`, which is a copy."""
    selection = _selection(x, key)
    return selection.holding(selection.full.as_array())


def assign(x: Tracer, key: Any, new: Any) -> None:
    """`x[key] = new`."""
    target = _selection(x, key)
    chosen = np.where(target.where, cast(target.aligned(new), x.dtype), target.full)
    target.full[...] = chosen
