"""Loads and stores of vectors, through raw pointers.

A numba array would test every signed index for wraparound. A pointer does not, and the compiler has
already proved each access to be in range. Offsets and strides count elements.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype, from_dtype

from refcomp.codegen.intrinsics.arithmetic import converted
from refcomp.codegen.intrinsics.lanes import BOOL, Lanes, assemble, call, element_type
from refcomp.codegen.intrinsics.vectors import Vector

I32, I64 = ir.IntType(32), ir.IntType(64)
KERNEL = types.int32(types.int64, types.int64, types.CPointer(types.int64))
"""`kernel(task_id, num_tasks, args) -> status`, where `args` lists the buffers' addresses."""
literally = intrinsic(prefer_literal=True)


def _stored(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.uint8) if dtype == BOOL else dtype


def _pointer_to(name: Any) -> Any:
    return types.CPointer(from_dtype(np.dtype(name.literal_value)))


@literally
def pointer(context: Any, address: Any, dtype: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return _pointer_to(dtype)(types.int64, dtype), lower


@literally
def local(context: Any, size: Any, dtype: Any) -> Any:
    """Stack memory. If every offset into it is a constant, LLVM keeps it in registers."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = element_type(_stored(np.dtype(dtype.literal_value)))
        slot = _stack(builder, ir.ArrayType(element, size.literal_value))
        return builder.bitcast(slot, element.as_pointer())

    return _pointer_to(dtype)(size, dtype), lower


def _stack(builder: Any, type_: Any) -> Any:
    with builder.goto_entry_block():
        slot = builder.alloca(type_)
    slot.align = 64
    return slot


def _read(builder: Any, first: Any, dtype: Any, lanes: int, stride: int, mask: Any = None) -> Any:
    stored = _stored(dtype)
    vector, align = ir.VectorType(element_type(stored), lanes), stored.itemsize
    if stride == 1 and lanes > 1 and mask is not None and mask.count > 1:
        args = [builder.bitcast(first, vector.as_pointer()), I32(align), mask.value, vector(None)]
        name = f"llvm.masked.load.v{lanes}{'f' if stored.kind == 'f' else 'i'}{8 * align}.p0"
        result = Lanes(builder, call(builder, name, vector, args), stored)
    else:
        piece = vector if stride == 1 else ir.VectorType(vector.element, 1)
        parts = []
        for n in range(lanes // piece.count):
            place = builder.bitcast(builder.gep(first, [I64(n * stride)]), piece.as_pointer())
            if mask is not None:  # read zeros from somewhere harmless instead
                zeros = _zeros(builder, piece)
                place = builder.select(mask.lane(n % mask.count), place, zeros)
            parts.append(Lanes(builder, builder.load(place, align=align), stored))
        result = parts[0] if stride == 1 else assemble(builder, [p.lane(0) for p in parts], stored)
    return converted(result, dtype).value if dtype == BOOL else result.value


def _zeros(builder: Any, vector: Any) -> Any:
    zeros = cgutils.add_global_variable(builder.module, vector, "zeros")
    zeros.initializer, zeros.global_constant, zeros.linkage = vector(None), True, "internal"
    return zeros


@literally
def load(context: Any, base: Any, offset: Any, lanes: Any = None, stride: Any = None) -> Any:
    """`lanes` elements (by default one), `stride` apart (by default adjacent)."""
    dtype, count = as_dtype(base.dtype), _number(lanes)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _read(builder, builder.gep(args[0], [args[1]]), dtype, count, _number(stride))

    return Vector(dtype, count)(base, types.int64, _given(lanes), _given(stride)), lower


@literally
def load_where(context: Any, mask: Any, base: Any, offset: Any, lanes: Any, stride: Any) -> Any:
    """As `load`, but a lane whose mask is false touches no memory and gets 0."""
    dtype, count = as_dtype(base.dtype), _number(lanes)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, active = builder.gep(args[1], [args[2]]), Lanes(builder, args[0], BOOL)
        return _read(builder, first, dtype, count, _number(stride), active)

    return Vector(dtype, max(count, 1))(mask, base, types.int64, lanes, stride), lower


@literally
def store(
    context: Any, base: Any, offset: Any, value: Any, lanes: Any = None, stride: Any = None
) -> Any:
    stored, count, step = _stored(value.element), _number(lanes), _number(stride)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = converted(Lanes(builder, args[2], value.element), stored).spread(count)
        parts = [vector.value] if step == 1 else [vector.lane(n) for n in range(count)]
        for n, part in enumerate(parts):
            place = builder.gep(args[0], [builder.add(args[1], I64(n * step))])
            builder.store(
                part, builder.bitcast(place, part.type.as_pointer()), align=stored.itemsize
            )
        return context.get_dummy_value()

    return types.none(base, types.int64, value, _given(lanes), _given(stride)), lower


@literally
def not_negative(context: Any, first: Any, lanes: Any = None, stride: Any = None) -> Any:
    """For each lane n, whether `first + n * stride >= 0`."""
    count, step = _number(lanes), _number(stride)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = assemble(builder, [args[0]], np.dtype(np.int64)).spread(count)
        least = start.like(ir.VectorType(I64, count)([-n * step for n in range(count)]))
        return start.compare(">=", least).value

    return Vector(BOOL, count)(types.int64, _given(lanes), _given(stride)), lower


@intrinsic
def all_true(context: Any, mask: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = ir.IntType(mask.lanes)
        return builder.icmp_signed("==", builder.bitcast(args[0], bits), bits(-1))

    return types.boolean(mask), lower


@intrinsic
def as_index(context: Any, position: Any, extent: Any) -> Any:
    """A 64-bit value as a plain integer. A negative one counts back from `extent`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        n = builder.extract_element(args[0], I32(0))
        return builder.select(builder.icmp_signed("<", n, I64(0)), builder.add(n, args[1]), n)

    return types.int64(position, types.int64), lower


def _number(argument: Any) -> int:
    return 1 if argument is None else int(argument.literal_value)


def _given(argument: Any) -> Any:
    return types.Omitted(None) if argument is None else argument
