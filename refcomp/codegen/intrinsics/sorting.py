"""A stable merge sort: the one routine that is written by hand, and not generated from loops.

Each element first becomes an int64 that sorts the same way, so one comparison serves every dtype.
Short runs are sorted by insertion. Then pairs of runs are merged, back and forth between two
buffers, until one run is left.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import njit
from numba import types as numba_types
from numba.extending import intrinsic

RUN = 8
_OPTIONS: Any = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


@intrinsic
def _sort_key(context: Any, element: Any) -> Any:
    """A float is a sign and a magnitude, whose bits sort as an integer's do. NaN is last."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        i64, (x,) = ir.IntType(64), args
        if element == numba_types.uint64:
            return builder.xor(x, i64(-(2**63)))
        if not isinstance(element, numba_types.Float):
            return context.cast(builder, x, element, numba_types.int64)
        bits = builder.bitcast(context.cast(builder, x, element, numba_types.float64), i64)
        magnitude, negative = (
            builder.and_(bits, i64(2**63 - 1)),
            builder.icmp_signed("<", bits, i64(0)),
        )
        key = builder.select(negative, builder.neg(magnitude), magnitude)
        return builder.select(builder.fcmp_unordered("uno", x, x), i64(2**63 - 1), key)

    return numba_types.int64(element), lower


@njit(**_OPTIONS)
def merge_sort(elements: Any, work: Any, count: Any) -> None:
    """Leave in `work[:count]` the positions of the elements, from the smallest to the largest.

    `work` has two halves, each with `count` positions and then their `count` keys.
    """
    source, target = 0, 2 * count
    width = RUN
    while width < count:  # start in whichever half makes the last merge end in the first
        source, target, width = target, source, 2 * width
    for n in range(count):
        key, place = _sort_key(elements[n]), source + n
        first = place - n % RUN
        while place > first and work[count + place - 1] > key:
            work[place], work[count + place] = work[place - 1], work[count + place - 1]
            place -= 1
        work[place], work[count + place] = n, key
    width = RUN
    while width < count:
        start = 0
        while start < count:
            middle, end = source + min(start + width, count), source + min(start + 2 * width, count)
            left, right, out = source + start, middle, target + start
            while left < middle and right < end:
                # Arithmetic, because a branch on random keys would be mispredicted half the time.
                from_right = work[count + right] < work[count + left]
                taken = left + (right - left) * from_right
                work[out], work[count + out] = work[taken], work[count + taken]
                left, right, out = left + 1 - from_right, right + from_right, out + 1
            rest = left if left < middle else right
            for n in range(middle - left + end - right):
                work[out + n], work[count + out + n] = work[rest + n], work[count + rest + n]
            start += 2 * width
        source, target, width = target, source, 2 * width
