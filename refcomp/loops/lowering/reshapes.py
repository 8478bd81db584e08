"""A reshape's index: flatten the axes that merge or split, and unflatten them to the other shape.

From `[6, 12, 32]` to `[6, 384]`, element `[i, j]` comes from `[i, j // 32, j % 32]`.

The rest is for dynamic axes, and a first reading can skip it. Memory is laid out for the capacity,
so a short axis leaves gaps. That matters only if it is not the outermost of those that merge.
From `[4, n]` to `[4*n]`, element `i` is at `[i // n, i % n]`. An `Index` divides only by constants,
so this is worked out as data, and looked up as a gather's index is.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from refcomp.ir import TensorType
from refcomp.ir.types import row_major, strides_of
from refcomp.loops.index import Index, flatten, unflatten
from refcomp.loops.lengths import as_index
from refcomp.loops.stage import Lookup, Number
from refcomp.ops.view import has_fixed_strides, regrouped_axes

if TYPE_CHECKING:
    from refcomp.loops.lowering.elements import Body

INT64 = np.dtype(np.int64)


def reshaped_index(
    body: Body, index: Sequence[Index], new: TensorType, old: TensorType
) -> tuple[Index, ...]:
    """Where in the operand, of type `old`, the result's element at `index` lies."""
    source = [Index()] * old.ndim
    for before, after in regrouped_axes(old.shape, new.shape):
        parts = [index[axis] for axis in after]
        if has_fixed_strides(old.shape, before) and has_fixed_strides(new.shape, after):
            strides = strides_of(tuple(new.capacity[n] for n in after), row_major(len(after)))
            found = unflatten(flatten(parts, strides), [old.capacity[n] for n in before])
        else:
            flat = _flattened(body, parts, [new.shape[axis] for axis in after])
            found = _unflattened(body, flat, old, before)
        for axis, part in zip(before, found, strict=True):
            source[axis] = part
    return tuple(source)


def _number(body: Body, size: int) -> str:
    return body.add(Number, "size", as_index(size))


def _flattened(body: Body, parts: Sequence[Index], sizes: Sequence[int]) -> str:
    flat = body.add(Number, "position", parts[0])
    for part, size in zip(parts[1:], sizes[1:], strict=True):
        flat = body.apply("flat", "multiply", INT64, flat, _number(body, size))
        flat = body.apply("flat", "add", INT64, flat, body.add(Number, "position", part))
    return flat


def _unflattened(body: Body, flat: str, type: TensorType, axes: list[int]) -> tuple[Index, ...]:
    found = []
    for n, axis in enumerate(axes):
        digit, extent = flat, type.capacity[axis]
        if inner := axes[n + 1 :]:
            stride = _number(body, math.prod(type.shape[other] for other in inner))
            digit = body.apply("digit", "floor_divide", INT64, flat, stride)
            flat = body.apply("rest", "remainder", INT64, flat, stride)
        found.append(Index.var(body.add(Lookup, "at", digit, extent), extent))
    return tuple(found)
