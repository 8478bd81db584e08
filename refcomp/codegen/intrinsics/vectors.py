"""`Vector`: the numba type of every value in a kernel, and the functions that compute with it.

Left to itself, numba keeps unrolled code scalar, widens float32 at the first Python literal, and
gets NaN wrong in `max`. A `Vector` is an LLVM vector of a fixed dtype instead, and each function
here is an intrinsic: it becomes instructions in place, never a call. A scalar is a vector of one
lane, and spreads to meet a longer one.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numba.np.numpy_support import from_dtype

from refcomp.codegen.intrinsics.arithmetic import ARITHMETIC, RELATIONS, across_lanes, converted
from refcomp.codegen.intrinsics.lanes import BOOL, Lanes, assemble, element_type
from refcomp.codegen.intrinsics.mathematics import VECTOR_MATH
from refcomp.codegen.intrinsics.narrow import CONVERSIONS


class Piece(NamedTuple):
    start: int
    lanes: int  # that are in use
    padded: int


class Vector(types.Type):
    """LLVM is fast only with lengths that are powers of two: it runs 24 lanes as 24 scalars.

    So a vector is kept as pieces of such lengths, the last one padded: 22 lanes are 16 and 8.
    """

    def __init__(self, element: np.dtype[Any], lanes: int) -> None:
        self.element, self.lanes = element, lanes
        self.pieces: list[Piece] = []
        start = 0
        while left := lanes - start:
            size = 1 << (left.bit_length() - 1 if left >= 8 else (left - 1).bit_length())
            self.pieces.append(Piece(start, min(size, left), size))
            start += min(size, left)
        kind = element_type(element)
        self.layout = ir.LiteralStructType([ir.VectorType(kind, p.padded) for p in self.pieces])
        super().__init__(f"{element}x{lanes}")

    def take_apart(self, builder: Any, value: Any, like: Vector) -> list[Lanes]:
        """One `Lanes` for each piece of `like`, which is as long unless this is a scalar."""
        own = [builder.extract_value(value, n) for n in range(len(self.pieces))]
        if self.lanes == like.lanes:
            return [Lanes(builder, part, self.element) for part in own]
        return [Lanes(builder, own[0], self.element).pick([0] * p.padded) for p in like.pieces]

    def put_together(self, builder: Any, parts: Iterable[Lanes]) -> Any:
        value = self.layout(ir.Undefined)
        for n, (part, piece) in enumerate(zip(parts, self.pieces, strict=True)):
            value = builder.insert_value(value, part.resized(piece.padded).value, n)
        return value


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.layout)


def _lane_by_lane(compute: Callable[..., Lanes], dtype: Any = None, key: Any = None) -> Any:
    """Teach numba a function of vectors. By default the result has its last argument's dtype."""

    def function(*vectors: Any) -> None:
        raise TypeError("this function exists only inside a compiled kernel")

    class Template(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            if not all(isinstance(arg, Vector) for arg in args):
                return None
            element = args[-1].element if dtype is None else dtype
            return Vector(element, max(arg.lanes for arg in args))(*args)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result, pairs = signature.return_type, zip(signature.args, args, strict=True)
        operands = [vector.take_apart(builder, value, result) for vector, value in pairs]
        return result.put_together(builder, map(compute, *operands))

    Template.key = key = key or function
    infer_global(key, types.Function(Template))
    lower_builtin(key, types.VarArg(Vector))(lower)
    return key


def _across_lanes(name: str) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (vector,) = signature.args
        parts = zip(vector.take_apart(builder, args[0], vector), vector.pieces, strict=True)
        totals = [across_lanes(name, part.resized(piece.lanes)) for part, piece in parts]
        total = functools.reduce(ARITHMETIC[name], totals)
        return signature.return_type.put_together(builder, [total])

    return intrinsic(lambda context, vector: (Vector(vector.element, 1)(vector), lower))


def _constant(dtype: np.dtype[Any]) -> Any:
    wide = {"f": types.float64, "u": types.uint64, "b": types.boolean}.get(dtype.kind, types.int64)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = context.cast(builder, args[0], wide, from_dtype(dtype))
        return signature.return_type.put_together(builder, [assemble(builder, [number], dtype)])

    return intrinsic(lambda context, number: (Vector(dtype, 1)(wide), lower))


def vector_function(name: str) -> Any:
    """The function that generated code knows as `name`: `exp`, `to_f32`, `f32`, `add_lanes`."""
    if name in SHORT_DTYPES:
        return _constant(SHORT_DTYPES[name])
    if name in CONVERSIONS:
        return _lane_by_lane(*CONVERSIONS[name])
    if name.startswith("to_"):
        dtype = SHORT_DTYPES[name.removeprefix("to_")]
        return _lane_by_lane(lambda x: converted(x, dtype), dtype)
    if name.endswith("_lanes"):
        return _across_lanes(name.removesuffix("_lanes"))
    if name in RELATIONS:
        return _lane_by_lane(RELATIONS[name], BOOL)
    return _lane_by_lane(ARITHMETIC.get(name) or VECTOR_MATH[name])


SHORT_DTYPES: dict[str, np.dtype[Any]] = {"boolean": BOOL} | {
    f"{code[0]}{8 * int(code[1])}": np.dtype(code)
    for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
}

_lane_by_lane(ARITHMETIC["add"], key=operator.add)
_lane_by_lane(ARITHMETIC["subtract"], key=operator.sub)
_lane_by_lane(ARITHMETIC["multiply"], key=operator.mul)
_lane_by_lane(ARITHMETIC["divide"], key=operator.truediv)
