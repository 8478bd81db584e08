"""Shapes whose extents may be dynamic. NumPy's own helpers take only numbers, so these stand in.

On fixed shapes each gives what NumPy would, and records what the tracer always has.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from refcomp.ir.errors import GraphError, TraceError
from refcomp.ir.sizes import Size, Undecided, exact_quotient, highest, holds_size, lowest, plain
from refcomp.ir.types import Shape
from refcomp.ops.iota import IOTA
from refcomp.ops.rules import broadcast_shape
from refcomp.tracing.advice import DIFFERENT_SIZES, FIX_THE_AXIS
from refcomp.tracing.recording import current, refuse
from refcomp.tracing.tracer import Tracer, broadcast, emit, hollow, lift


class NeedsFixedSize(TraceError, Undecided):
    """A function's formula depends on the number of elements along a dynamic axis."""


def needs_fixed_size(problem: object) -> NeedsFixedSize:
    if isinstance(problem, NeedsFixedSize):
        return problem
    return NeedsFixedSize(*refuse(f"this cannot take a dynamic axis: {problem}", FIX_THE_AXIS).args)


def as_extent(given: Any) -> Any:
    return plain(given) if isinstance(given, Size) else operator.index(given)


def as_shape(given: Any) -> Shape:
    """One extent, or a sequence of them."""
    return tuple(map(as_extent, given if np.iterable(given) else [given]))


def common_shape(*shapes: Shape) -> Shape:
    """`np.broadcast_shapes`."""
    if not holds_size(shapes):
        return np.broadcast_shapes(*shapes)
    try:
        return broadcast_shape(*shapes)
    except GraphError as error:
        raise refuse(str(error), DIFFERENT_SIZES) from None


def count_up(count: Any, start: Any = 0) -> Any:
    """`np.arange(start, start + count)`, which is a plain array if both are fixed."""
    if holds_size((count, start)):
        return emit(IOTA, start=start, shape=(count,))
    return np.arange(start, start + count)


def open_grid(shape: Sequence[Any]) -> list[Any]:
    """`np.indices(shape, sparse=True)`."""
    return [
        count_up(extent).reshape([extent if n == axis else 1 for n in range(len(shape))])
        for axis, extent in enumerate(shape)
    ]


def right_of_diagonal(rows: Any, columns: Any) -> Any:
    """How far each element of a matrix lies to the right of the diagonal."""
    return lift(count_up(columns)) - count_up(rows)[:, None]


def assume(room: Any, what: str) -> None:
    """Make it a requirement that `room >= 0`, by an unused array of that many elements."""
    if lowest(room) < 0:
        current().labels[emit(IOTA, shape=(room,)).value] = f"room_for_{what}"


def filled_up(x: Tracer, axis: int, fill: Any) -> Tracer:
    """With `fill` after its last element, so that a dynamic axis has its capacity as fixed size.

    That serves a formula which needs a fixed size, but its work no longer follows the length.
    """
    if not isinstance(extent := x.shape[axis], Size):
        return x
    shape = list(x.shape)
    shape[axis] = highest(extent) - extent
    return lift(np.concatenate([x, broadcast(lift(x.dtype.type(fill)), tuple(shape))], axis))


def cut_back(x: Tracer, shape: Shape) -> Tracer:
    """Its first elements. Unlike `x[:3]`, it is never clamped to a dynamic axis."""
    if x.shape == shape:
        return x
    return emit("slice", x, start=[0] * x.ndim, step=[1] * x.ndim, shape=shape)


def at_capacity(x: Any) -> Any:
    """Like `hollow`, for a question whose answer does not depend on the lengths."""
    if isinstance(x, Size):
        return 0
    if isinstance(x, Tracer):
        return np.broadcast_to(np.zeros((), x.dtype), x.latest.type.capacity)
    return x


def shape_after(function: Callable[..., Any], x: Tracer, *args: Any, **kwargs: Any) -> Shape:
    """For a function of NumPy's that only adds and removes axes of one element."""
    others = (extent for extent in x.shape if extent != 1)
    return tuple(
        n if n == 1 else next(others) for n in function(at_capacity(x), *args, **kwargs).shape
    )


def reshaped_shape(x: Tracer, *args: Any, **kwargs: Any) -> Shape:
    """The shape of `np.reshape(x, ...)`, with its -1 worked out."""
    given = [*args, *kwargs.values()]
    if not holds_size([x.shape, given]):
        return tuple(np.reshape(hollow(x), *args, **kwargs).shape)
    (wanted,) = given
    shape = as_shape(wanted)
    others = [n for n in shape if isinstance(n, Size) or n >= 0]
    if len(others) == len(shape):
        return shape
    if len(others) < len(shape) - 1:
        raise ValueError("only one extent can be -1")
    if (missing := exact_quotient(x.size, math.prod(others))) is None:
        raise refuse(
            f"cannot reshape {x.shape} to {shape}: "
            f"{x.size} is not a multiple of {math.prod(others)} at every length",
            "If it always is, say so in the argument's shape, with a size such as 4 * n.",
        )
    return tuple(n if n in others else missing for n in shape)
