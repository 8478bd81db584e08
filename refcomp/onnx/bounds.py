"""What an import may rely on about dynamic sizes: only what holds at every length that can run.

A *margin* is a size whose sign matters. Where the dimensions' ranges leave it open, the import
either keeps both cases, as a `min`, or *assumes* one. An assumption becomes a requirement of the
graph, so a call that breaks it is refused.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from refcomp.ir.sizes import Size, at, dims_of, highest, lowest, smaller, terms_of


class Bounds:
    def __init__(self, require: Callable[[Size], object]) -> None:
        """`require(margin)` makes the graph check it."""
        self._require = require
        self.clamps = True
        """If not, it is assumed that no slice or range needs cutting to fit."""
        self._assumed: list[Size] = []
        self.has_clamped = False

    def is_not_negative(self, margin: Any) -> bool:
        """True if that is certain. False says nothing."""
        return lowest(margin) >= 0 or any(lowest(margin - x) >= 0 for x in self._assumed)

    def assume(self, margin: Any) -> None:
        if not self.is_not_negative(margin):
            self._require(margin)
            self._assumed.append(margin)

    def smaller(self, a: Any, b: Any) -> Any:
        if self.is_not_negative(b - a):
            return a
        return b if self.is_not_negative(a - b) else smaller(a, b)

    def larger(self, a: Any, b: Any) -> Any:
        return a + b - self.smaller(a, b)

    def at_most(self, size: Any, limit: Any) -> Any:
        """`size`, cut to `limit`. A cut that only an empty axis could need is assumed away.

        So `x[:1]` has one row, and `x[:5]` has `min(5,n)`.
        """
        if self.is_not_negative(size - limit):
            return limit
        if not self.clamps or _holds_unless_empty(limit - size):
            self.assume(limit - size)
        self.has_clamped |= not self.is_not_negative(limit - size)
        return self.smaller(size, limit)

    def at_least(self, size: Any, limit: Any) -> Any:
        return -self.at_most(-size, -limit)

    def count(self, start: Any, stop: Any, step: int) -> Any:
        """`len(range(start, stop, step))`."""
        distance = stop - start if step > 0 else start - stop
        return (self.at_least(distance, 0) + abs(step) - 1) // abs(step)

    def span(self, start: Any, end: Any, step: int, extent: Any) -> tuple[Any, Any]:
        """The first position and the count of ONNX's Slice along one axis.

        >>> from refcomp.ir.sizes import Dim
        >>> n, bounds = Dim("n", max=99), Bounds(lambda margin: print("needs", margin, ">= 0"))
        >>> bounds.span(-5, 2**63 - 1, 1, n)
        (n-min(5,n), min(5,n))
        >>> bounds.span(0, -1, 1, n)
        needs n-1 >= 0
        (0, n-1)
        """
        start, end = (self._from_front(index, extent) for index in (start, end))
        start = self.at_least(start, 0)
        if step < 0:
            start, end = self.at_most(start, extent - 1), self.at_least(end, -1)
        elif self.clamps or step == 1 or self.is_not_negative(end - extent):
            end = self.at_most(end, extent)
        # Otherwise the end may overshoot by part of a step. The slice checks its last element.
        count = self.count(start, end, step)
        return (0 if count == 0 else start), count

    def _from_front(self, index: Any, extent: Any) -> Any:
        """An index whose sign is open, such as `-n`, is assumed to keep the one it mostly has."""
        dims = dims_of([index] if isinstance(index, Size) else [])
        is_negative = at(index, {dim.name: dim.max for dim in dims}) < 0
        self.assume(-index - 1 if is_negative else index)
        return index + extent if is_negative else index


def _holds_unless_empty(margin: Any) -> bool:
    """Whether it is 0 or more once no length is 0. No factor falls as a length grows."""
    if not isinstance(margin, Size) or highest(margin) < 0:
        return False
    grows = all(multiple > 0 for product, multiple in terms_of(margin).items() if product)
    return grows and at(margin, {dim.name: 1 for dim in dims_of([margin])}) >= 0
