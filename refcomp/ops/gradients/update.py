"""An update's gradient goes to the new elements where they landed, and elsewhere to the old."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp.ir.types import Shape
from refcomp.ops.dispatch import call
from refcomp.ops.gradients.rules import gradient_of, positions
from refcomp.ops.update import SCATTER, UPDATE_SLICE


@gradient_of(UPDATE_SLICE)
def _update_slice(g: Any, y: Any, x: Any, new: Any, **window: Any) -> Any:
    old = call(UPDATE_SLICE, g, np.zeros_like(new), **window)
    return old, call("slice", g, shape=new.shape, **window)


@dataclass(frozen=True)
class _Places:
    """Where a scatter writes."""

    indices: tuple[Any, ...]
    along: tuple[int, ...]
    start: Shape
    step: Shape
    shape: Shape  # of the window

    def read(self, x: Any) -> Any:
        count = len(self.along)
        moved = np.moveaxis(x, self.along, range(count))
        start, step = (0,) * count + self.start, (1,) * count + self.step
        windows = call(
            "slice", moved, start=start, step=step, shape=moved.shape[:count] + self.shape
        )
        return windows[self.indices]

    def written(self, x: Any, new: Any, combine: str | None = None) -> Any:
        window = {"start": self.start, "step": self.step}
        return call(SCATTER, x, new, *self.indices, along=self.along, combine=combine, **window)

    def are_last(self, x: Any) -> Any:
        """For each write, whether no later one has the same indices."""
        turns, count = positions(self.indices[0].shape[0], like=x), len(self.along)
        bare = _Places(self.indices, tuple(range(count)), (), (), ())
        table = np.zeros_like(x, np.int64, shape=[x.shape[axis] for axis in self.along])
        is_last = bare.read(bare.written(table, turns)) == turns
        return is_last.reshape(*is_last.shape, *[1] * len(self.shape))


@gradient_of(SCATTER)
def _scatter(
    g: Any, y: Any, x: Any, new: Any, *indices: Any, combine: str | None, **where: Any
) -> Any:
    places = _Places(indices, shape=new.shape[1:], **where)
    of_old, of_new = _COMBINED[combine](g, y, x, new, places)
    return of_old, of_new, *[None] * len(indices)


def _replaced(g: Any, y: Any, x: Any, new: Any, places: _Places) -> tuple[Any, Any]:
    of_new = places.read(g)
    if new.shape[0] != 1:
        of_new = np.where(places.are_last(g), of_new, 0)
    return places.written(g, np.zeros_like(new)), of_new


def _added(g: Any, y: Any, x: Any, new: Any, places: _Places) -> tuple[Any, Any]:
    return g, places.read(g)


def _multiplied(g: Any, y: Any, x: Any, new: Any, places: _Places) -> tuple[Any, Any]:
    """Each factor gets the product of the others. Zeros are counted, as they cannot divide."""
    is_zero = (new == 0).astype(g.dtype)
    nonzero = np.where(new == 0, 1, new)
    other_zeros = places.read(places.written(np.zeros_like(x), is_zero, "add")) - is_zero
    others = places.read(places.written(g * x, nonzero, "multiply")) / nonzero
    return places.written(g, new, "multiply"), np.where(other_zeros == 0, others, 0)


def _contested(g: Any, y: Any, x: Any, new: Any, places: _Places) -> tuple[Any, Any]:
    """Ties share it equally."""
    old_wins, new_wins = (x == y) | np.isnan(x), (new == places.read(y)) | np.isnan(new)
    share = g / places.written(old_wins.astype(g.dtype), new_wins.astype(g.dtype), "add")
    return np.where(old_wins, share, 0), np.where(new_wins, places.read(share), 0)


_COMBINED = {
    None: _replaced,
    "add": _added,
    "multiply": _multiplied,
    "maximum": _contested,
    "minimum": _contested,
}
