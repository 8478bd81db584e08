"""float16 and bfloat16. A kernel holds them as 16 bits, which it can only convert and move.

A bfloat16 is the upper half of a float32. A float16 has 5 bits of exponent and 10 of fraction, and
most CPUs have instructions for it. Without them LLVM would call a library that numba does not link,
so the conversions are also written out here. All round to the nearest, and ties to even.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import config
from numba.core.codegen import get_host_cpu_features

from refcomp.codegen.intrinsics.arithmetic import converted
from refcomp.codegen.intrinsics.lanes import Lanes, select

U16, U32, F32, F64 = map(np.dtype, (np.uint16, np.uint32, np.float32, np.float64))
REBIAS = (127 - 15) << 23  # from one exponent's bias to the other's, in a float32's bits
SMALLEST_NORMAL, OVERFLOW = 2.0**-14, 2.0**16  # of float16


@functools.cache
def _has_instructions() -> bool:
    if llvm.get_process_triple().startswith(("aarch64", "arm64")):
        return True
    is_host = not config.CPU_NAME and config.CPU_FEATURES is None
    return is_host and "+f16c" in get_host_cpu_features().split(",")


def _as_float32(x: Lanes) -> Lanes:
    """Rounded *to odd*: an inexact result gets its last bit set, so rounding again is harmless."""
    if x.dtype == F32:
        return x
    exact = converted(x, F64) if x.dtype != F64 else x
    near = converted(exact, F32)
    bits, back = near.convert("bitcast", U32), converted(near, F64)
    odd = select(abs(back) > abs(exact), bits - 1, bits) | 1
    return select((back < exact) | (back > exact), odd, bits).convert("bitcast", F32)


def _shifted_to_even(bits: Lanes, by: int) -> Lanes:
    return (bits + ((1 << (by - 1)) - 1) + ((bits >> by) & 1)) >> by


def from_bfloat16(x: Lanes) -> Lanes:
    return (converted(x, U32) << 16).convert("bitcast", F32)


def to_bfloat16(x: Lanes) -> Lanes:
    x = _as_float32(x)
    bits = x.convert("bitcast", U32)
    quiet_nan = (bits >> 16) | 0x40
    return converted(select(x.compare("!=", x), quiet_nan, _shifted_to_even(bits, 16)), U16)


def from_float16(x: Lanes) -> Lanes:
    if _has_instructions():
        halves = x.builder.bitcast(x.value, ir.VectorType(ir.HalfType(), x.count))
        return x.like(halves).convert("fpext", F32)
    bits = converted(x, U32)
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + select(magnitude < 0x7C00, bits.like(REBIAS), 2 * REBIAS)
    subnormal = (converted(magnitude, F32) * 2.0**-24).convert("bitcast", U32)
    sign = (bits & 0x8000) << 16
    return (select(magnitude < 0x400, subnormal, normal) | sign).convert("bitcast", F32)


def to_float16(x: Lanes) -> Lanes:
    x = _as_float32(x)
    if _has_instructions():
        halves = x.builder.fptrunc(x.value, ir.VectorType(ir.HalfType(), x.count))
        return x.like(halves).convert("bitcast", U16)
    size = abs(x)
    normal = _shifted_to_even(size.convert("bitcast", U32) - REBIAS, 13)
    # The last place of 0.5 is 2**-24, so adding it rounds as a subnormal float16 does.
    subnormal = (size + 0.5).convert("bitcast", U32) & 0x7FF
    beyond = select(x.compare("!=", x), normal.like(0x7E00), 0x7C00)
    magnitude = select(size < SMALLEST_NORMAL, subnormal, select(size < OVERFLOW, normal, beyond))
    return converted(magnitude | ((x.convert("bitcast", U32) >> 16) & 0x8000), U16)


CONVERSIONS: dict[str, tuple[Callable[[Lanes], Lanes], np.dtype[np.generic]]] = {
    "from_bfloat16": (from_bfloat16, F32),
    "from_float16": (from_float16, F32),
    "to_bfloat16": (to_bfloat16, U16),
    "to_float16": (to_float16, U16),
}
"""Each with the dtype of its result."""
