"""The order in which NumPy would store a result. It decides whether a reshape of that is a view.

This is about the meaning of the user's code, and has no bearing on the compiler's own layouts.
NumPy's rules are followed where they are simple. Elsewhere the order is None: not certain.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from refcomp.ir.sizes import capacity
from refcomp.ir.types import Array, Order, Shape, order_of, row_major
from refcomp.tracing.memory import Region

# By the name of the function or method.
SET_BY_HANDLER = frozenset("read copy reshape ravel flatten unravel_index".split())  # noqa: SIM905
_ELEMENTWISE = frozenset("elementwise where clip".split())  # noqa: SIM905
_LIKE_THE_FIRST = frozenset("astype zeros_like ones_like empty_like full_like".split())  # noqa: SIM905
_KEEP_ROW_MAJOR = frozenset(
    """sum prod max min amax amin mean var std any all argmax argmin cumsum cumprod norm diff round
    matmul dot tensordot outer take repeat tile concatenate stack hstack vstack column_stack
    append pad roll tril triu sort argsort""".split()  # noqa: SIM905
)


def order_of_result(name: str, operands: Sequence[Region | None], shape: Shape) -> Order | None:
    """Of a new array, from the strides of the function's array arguments.

    >>> columns, row = Region((4, 3), strides=(1, 4)), Region((3,), strides=(1,))
    >>> order_of_result("elementwise", [columns, row], (4, 3))
    (1, 0)
    """
    if name in _LIKE_THE_FIRST:
        return kept_order(operands[0]) if operands[0] and operands[0].shape == shape else None
    regions = [region for region in operands if region is not None]
    if len(regions) < len(operands) or name not in _ELEMENTWISE | _KEEP_ROW_MAJOR:
        return None
    if name not in _ELEMENTWISE and not all(map(kept_order, filter(_has_an_order, regions))):
        return None
    ordered = [region for region in regions if len(_walked(region)) > 1]
    if all(_walked(region) == sorted(_walked(region)) for region in ordered):
        return row_major(len(shape))
    orders = {kept_order(region) if region.shape == shape else None for region in ordered}
    return orders.pop() if name in _ELEMENTWISE and len(orders) == 1 else None


def kept_order(region: Region | None) -> Order | None:
    """Of a copy that NumPy makes with `order="K"`."""
    if region is None:
        return None
    walked = _walked(region)
    if _has_an_order(region) and len({abs(region.strides[n]) for n in walked}) < _long_axes(region):
        return None  # it is broadcast, or its axes overlap
    in_turn = iter(walked)
    return tuple(next(in_turn) if axis in walked else axis for axis in range(len(region.shape)))


def dense_order(array: Array) -> Order | None:
    """Of a plain array, if it has no gaps."""
    order = order_of(array)
    return order if array.transpose(order).flags.c_contiguous else None


def named_order(name: Any, region: Region | None, ndim: int) -> Order | None:
    """What an argument such as `order="F"` asks for."""
    np.empty(0).copy(name)  # NumPy checks the name
    by_name = {"C": row_major(ndim), "F": row_major(ndim)[::-1], "K": kept_order(region)}
    return by_name.get(str(name).upper())


def _walked(region: Region) -> list[int]:
    """The axes that move through memory, outermost first."""
    axes = [
        n for n, extent in enumerate(region.shape) if capacity(extent) > 1 and region.strides[n]
    ]
    return sorted(axes, key=lambda axis: -abs(region.strides[axis]))


def _long_axes(region: Region) -> int:
    return sum(capacity(extent) > 1 for extent in region.shape)


def _has_an_order(region: Region) -> bool:
    return _long_axes(region) > 1
