"""Updates: an array with some of its elements replaced. They are what a write becomes in a graph.

Like every op they are pure: the operand, or *destination*, keeps its value. The compiler lets the
result take over the destination's memory, so that the cost is that of the new elements alone. See
`passes/in_place.py`.

These ops' names have a dot, which a user's op cannot have. So they can never take a user's name.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp.ir.graph import Node
from refcomp.ir.op import Op, lookup, no_arithmetic, register, require
from refcomp.ir.types import Array, Shape, TensorType, kind
from refcomp.ops.gather import require_in_range
from refcomp.ops.rules import common_dtype, require_axis
from refcomp.ops.view import slice_type, sliced

UPDATE_SLICE, SCATTER = "array.update_slice", "array.scatter"
COMBINERS = ("add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor")


def _update_slice_type(x: TensorType, new: TensorType, *, start: Shape, step: Shape) -> TensorType:
    """`new` replaces the slice of its own shape that begins at `start`."""
    common_dtype(x, new)
    slice_type(x, start=start, step=step, shape=new.shape)
    return x


def _update_slice(x: Array, new: Array, start: Shape, step: Shape) -> Array:
    result = x.copy()
    sliced(result[None], (0, *start), (1, *step), (1, *new.shape))[...] = (
        new  # None: never a scalar
    )
    return result


def _scatter_type(
    x: TensorType,
    new: TensorType,
    *indices: TensorType,
    along: tuple[int, ...],
    start: Shape,
    step: Shape,
    combine: str | None,
) -> TensorType:
    """For each n in turn, `new[n]` is written where the axes `along` are at `indices[...][n]`.

    Over the other axes it covers a slice, the *window*, which begins at `start`. With `combine`,
    that op merges it with what is there. Without, the last write to an element wins.
    """
    common_dtype(x, new)
    require(indices and isinstance(along, tuple), "needs indices, and a tuple of their axes")
    require(len(set(along)) == len(along) == len(indices), "each index needs an axis of its own")
    for axis, index in zip(along, indices, strict=True):
        require_axis(axis, x)
        require(index.dtype.kind in "iu", "indices must be integers")
        require(index.ndim == 1 and index.shape == new.shape[:1], "needs an index for each update")
        require(
            x.shape[axis] != 0 or not new.size, f"axis {axis} is empty, so no index is in range"
        )
    others = TensorType([n for axis, n in enumerate(x.shape) if axis not in along], x.dtype)
    slice_type(others, start=start, step=step, shape=new.shape[1:])
    if combine is not None:
        require(combine in COMBINERS, f"combine must be none, or one of {', '.join(COMBINERS)}")
        require(kind(x.dtype) in lookup(combine).kinds, f"cannot combine {x.dtype} by {combine}")
    return x


def _scatter(
    x: Array,
    new: Array,
    *indices: Array,
    along: tuple[int, ...],
    start: Shape,
    step: Shape,
    combine: str | None,
) -> Array:
    result, count = x.copy(), len(along)
    if not new.size:
        return result
    for axis, index in zip(along, indices, strict=True):
        require_in_range(index, x.shape[axis])
    moved = np.moveaxis(result, along, range(count))
    shape = moved.shape[:count] + new.shape[1:]
    windows: Any = sliced(moved, (0,) * count + start, (1,) * count + step, shape)
    key = tuple(index.astype(np.intp) for index in indices)
    if combine is None:
        windows[key] = new.copy()  # NumPy would follow a reversed array's memory, last to first
    else:
        getattr(np, combine).at(windows, key, new.copy())
    return result


def _combinations(node: Node) -> int:
    return node.operands[1].size if node.attrs["combine"] else 0


register(
    Op(
        UPDATE_SLICE,
        "update",
        _update_slice_type,
        _update_slice,
        ("T[5,19]", "T[2,17]"),
        {"start": (1, 18), "step": (2, -1)},
        work=no_arithmetic,
        since=2,
    )
)
register(
    Op(
        SCATTER,
        "update",
        _scatter_type,
        _scatter,
        ("T[5,19]", "T[7,17]", "int64[7]"),
        {"along": (0,), "start": (1,), "step": (1,)},
        defaults={"combine": None},
        work=_combinations,
        since=2,
    )
)
