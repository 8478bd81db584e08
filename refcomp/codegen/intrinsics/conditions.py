"""Between plain integers and vectors: masks from indices, and tests and indices from data."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from refcomp.codegen.intrinsics.lanes import BOOL, assemble, select
from refcomp.codegen.intrinsics.memory import I64, given, literally, number
from refcomp.codegen.intrinsics.vectors import Vector


@literally
def not_negative(context: Any, first: Any, lanes: Any = None, stride: Any = None) -> Any:
    """For each lane n, whether `first + n * stride >= 0`."""
    result, apart = Vector(BOOL, number(lanes)), number(stride)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts, first = [], args[0] if result.lanes == 1 else _hidden(builder, args[0])
        scalar, reach = assemble(builder, [first], np.dtype(np.int64)), result.lanes * abs(apart)
        if result.lanes > 1 and reach < 2**30:  # a register holds twice as many int32
            clamped = select(scalar > reach, reach, select(scalar < -reach - 1, -reach - 1, scalar))
            scalar = clamped.convert("trunc", np.int32)
        for start, _, size in result.pieces:
            spread = scalar.pick([0] * size)
            least = spread.value.type([-(start + n) * apart for n in range(size)])
            parts.append(spread.compare(">=", least))
        return result.put_together(builder, parts)

    return result(types.int64, given(lanes), given(stride)), lower


@literally
def count_from(context: Any, first: Any, lanes: Any = None, stride: Any = None) -> Any:
    """For each lane n, the int64 `first + n * stride`."""
    result, apart = Vector(np.dtype(np.int64), number(lanes)), number(stride)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = []
        for start, _, size in result.pieces:
            spread = assemble(builder, [args[0]], result.element).pick([0] * size)
            steps = ir.VectorType(I64, size)([(start + n) * apart for n in range(size)])
            parts.append(spread + spread.like(steps))
        return result.put_together(builder, parts)

    return result(types.int64, given(lanes), given(stride)), lower


def _hidden(builder: Any, integer: Any) -> Any:
    """The same integer, passed through empty assembly so that LLVM cannot know its value.

    On AVX2, LLVM 22 can turn a masked load into a plain one if it knows some lanes of the mask.
    """
    identity = ir.InlineAsm(ir.FunctionType(I64, [I64]), "", "=r,0", side_effect=False)
    return builder.call(identity, [integer], attrs=("readnone", "nounwind"))


@intrinsic
def is_true(context: Any, flag: Any) -> Any:
    """A scalar of bool, as something that `if` can test."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return flag.take_apart(builder, args[0], flag)[0].lane(0)

    return types.boolean(flag), lower


@intrinsic
def as_index(context: Any, position: Any, extent: Any) -> Any:
    """A 64-bit value as a plain integer. A negative one counts back from `extent`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        n = position.take_apart(builder, args[0], position)[0].lane(0)
        return builder.select(builder.icmp_signed("<", n, I64(0)), builder.add(n, args[1]), n)

    return types.int64(position, types.int64), lower
