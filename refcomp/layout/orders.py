"""An order lists axes from outermost to innermost: channels-last is `(0, 2, 3, 1)`.

An axis of size 1 can stand anywhere without moving a byte, so several orders may describe the same
memory. Only the other axes, the *long* ones, ever matter to speed.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from refcomp.ir.errors import InputError
from refcomp.ir.types import Order, Shape, inverse, is_order, row_major


@dataclass(frozen=True)
class Layout:
    """A value's order and why. `spares` are other orders in which a copy is worth its price."""

    order: Order
    reason: str
    spares: tuple[Order, ...] = ()


def to_stride_order(order: Sequence[int]) -> Order:
    """Each axis's rank by stride, with 0 for the innermost: `(0, 2, 3, 1)` is `(3, 0, 2, 1)`."""
    return inverse(as_order(order)[::-1])


def from_stride_order(stride_order: Sequence[int]) -> Order:
    """The order with these stride ranks: `(3, 0, 2, 1)` is `(0, 2, 3, 1)`."""
    return inverse(as_order(stride_order))[::-1]


def as_order(given: Sequence[int], ndim: int | None = None, owner: str = "an array") -> Order:
    """A user's order as a tuple of ints, or a refusal."""
    try:
        order = tuple(map(operator.index, given))
    except TypeError:
        raise InputError(f"the order of {owner} must be a tuple of axes, not {given!r}") from None
    ndim = len(order) if ndim is None else ndim
    if not is_order(order, ndim):
        raise InputError(f"{order} is no order for {owner}: list each of {row_major(ndim)} once")
    return order


def channels_last(ndim: int) -> Order:
    return (0, *range(2, ndim), 1)


def long_axes(shape: Shape, order: Order) -> Order:
    return tuple(axis for axis in order if shape[axis] != 1)


def arranged(order: Order, some: Order) -> Order:
    """`order`, with `some` of its axes changing places so that they come in the order given."""
    rest = iter(some)
    return tuple(next(rest) if axis in some else axis for axis in order)


@lru_cache(4096)
def plainest(shape: Shape, order: Order) -> Order:
    """One spelling for all the orders that describe the same memory."""
    long = long_axes(shape, order)
    plain = arranged(row_major(len(shape)), long)
    if plain != row_major(len(shape)) and long == long_axes(shape, channels_last(len(shape))):
        return channels_last(len(shape))
    return plain
