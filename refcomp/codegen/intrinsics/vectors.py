"""`Vector`: the numba type of every value in a kernel, and the functions that compute with it.

Left to itself, numba keeps unrolled code scalar, widens float32 at the first Python literal, and
gets NaN wrong in `max`. A `Vector` is an LLVM vector of a fixed dtype instead, and each function
here is an intrinsic: it becomes instructions in place, never a call. A scalar is a vector of one
lane, and spreads to meet a longer one.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numba.np.numpy_support import from_dtype

from refcomp.codegen.intrinsics.arithmetic import ARITHMETIC, RELATIONS, across_lanes, converted
from refcomp.codegen.intrinsics.lanes import BOOL, Lanes, assemble, element_type
from refcomp.codegen.intrinsics.mathematics import transcendental


class Vector(types.Type):
    def __init__(self, element: np.dtype[Any], lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"{element}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(element_type(vector.element), vector.lanes))


def _lowering(compute: Callable[..., Lanes]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = max(vector.lanes for vector in signature.args)
        pairs = zip(args, signature.args, strict=True)
        return compute(*(Lanes(builder, v, t.element).spread(lanes) for v, t in pairs)).value

    return lower


def _define(
    compute: Callable[..., Lanes], dtype: Any = None, lanes: int = 0, key: Any = None
) -> Any:
    """Teach numba a function of vectors. By default the result is like its last argument."""

    def function(*vectors: Any) -> None:
        raise TypeError("this function exists only inside a compiled kernel")

    key = key or function

    class Template(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            if not all(isinstance(arg, Vector) for arg in args):
                return None
            element = args[-1].element if dtype is None else dtype
            return Vector(element, lanes or max(arg.lanes for arg in args))(*args)

    Template.key = key
    infer_global(key, types.Function(Template))
    lower_builtin(key, types.VarArg(Vector))(_lowering(compute))
    return key


def _constant(dtype: np.dtype[Any]) -> Any:
    wide = {"f": types.float64, "u": types.uint64, "b": types.boolean}.get(dtype.kind, types.int64)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = context.cast(builder, args[0], wide, from_dtype(dtype))
        return assemble(builder, [number], dtype).value

    return intrinsic(lambda context, number: (Vector(dtype, 1)(wide), lower))


def vector_function(name: str) -> Any:
    """The function that generated code knows as `name`: `exp`, `to_f32`, `f32`, `add_lanes`."""
    if name in SHORT_DTYPES:
        return _constant(SHORT_DTYPES[name])
    if name.startswith("to_"):
        dtype = SHORT_DTYPES[name.removeprefix("to_")]
        return _define(lambda x: converted(x, dtype), dtype)
    if name.endswith("_lanes"):
        return _define(functools.partial(across_lanes, name.removesuffix("_lanes")), lanes=1)
    if name in RELATIONS:
        return _define(RELATIONS[name], BOOL)
    return _define(ARITHMETIC.get(name) or functools.partial(transcendental, name))


SHORT_DTYPES: dict[str, np.dtype[Any]] = {"boolean": BOOL} | {
    f"{code[0]}{8 * int(code[1])}": np.dtype(code)
    for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
}

_define(ARITHMETIC["add"], key=operator.add)
_define(ARITHMETIC["subtract"], key=operator.sub)
_define(ARITHMETIC["multiply"], key=operator.mul)
_define(ARITHMETIC["divide"], key=operator.truediv)
