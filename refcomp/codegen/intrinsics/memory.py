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
from refcomp.codegen.intrinsics.shuffles import MOST_STRIDE, joined, strided, transposed
from refcomp.codegen.intrinsics.vectors import Vector

I32, I64 = ir.IntType(32), ir.IntType(64)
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


def _read(builder: Any, first: Any, result: Vector, stride: int, masks: Any = None) -> Any:
    parts = []
    for n, (start, lanes, _) in enumerate(result.pieces):
        place, stored = builder.gep(first, [I64(start * stride)]), _stored(result.element)
        part = _read_piece(builder, place, stored, lanes, stride, masks and masks[n])
        parts.append(converted(part, result.element))
    return result.put_together(builder, parts)


def _read_piece(builder: Any, first: Any, dtype: Any, lanes: int, stride: int, mask: Any) -> Lanes:
    vector, align = ir.VectorType(element_type(dtype), lanes), dtype.itemsize

    def whole(offset: int) -> Lanes:
        return _read_piece(builder, builder.gep(first, [I64(offset)]), dtype, lanes, 1, None)

    is_near = stride not in (0, 1) and abs(stride) <= MOST_STRIDE
    if is_near and not mask and lanes >= 4 and lanes.bit_count() == 1:
        return strided(whole, lanes, stride)
    if stride != 1 or lanes == 1:
        places = [builder.gep(first, [I64(n * stride)]) for n in range(lanes)]
        if mask:  # read a zero from somewhere harmless instead
            zero = _zero(builder, vector.element)
            places = [builder.select(mask.lane(n), place, zero) for n, place in enumerate(places)]
        return assemble(builder, [builder.load(place, align=align) for place in places], dtype)
    first = builder.bitcast(first, vector.as_pointer())
    if not mask:
        return Lanes(builder, builder.load(first, align=align), dtype)
    name = f"llvm.masked.load.v{lanes}{'f' if dtype.kind == 'f' else 'i'}{8 * align}.p0"
    args = [first, I32(align), mask.resized(lanes).value, vector(None)]
    return Lanes(builder, call(builder, name, vector, args), dtype)


def _zero(builder: Any, element: Any) -> Any:
    zero = cgutils.add_global_variable(builder.module, element, "zero")
    zero.initializer, zero.global_constant, zero.linkage = element(0), True, "internal"
    return zero


@literally
def load(context: Any, base: Any, offset: Any, lanes: Any = None, stride: Any = None) -> Any:
    """`lanes` elements (by default one), `stride` apart (by default adjacent)."""
    result = Vector(as_dtype(base.dtype), number(lanes))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _read(builder, builder.gep(args[0], [args[1]]), result, number(stride))

    return result(base, types.int64, given(lanes), given(stride)), lower


@literally
def load_where(context: Any, mask: Any, base: Any, offset: Any, lanes: Any, stride: Any) -> Any:
    """As `load`, but a lane whose mask is false touches no memory and gets 0."""
    result = Vector(as_dtype(base.dtype), number(lanes))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, masks = builder.gep(args[1], [args[2]]), mask.take_apart(builder, args[0], result)
        return _read(builder, first, result, number(stride), masks)

    return result(mask, base, types.int64, lanes, stride), lower


@literally
def store(
    context: Any, base: Any, offset: Any, value: Any, lanes: Any = None, stride: Any = None
) -> Any:
    written, apart = Vector(_stored(value.element), number(lanes)), number(stride)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.gep(args[0], [args[1]])
        for part, piece in zip(
            value.take_apart(builder, args[2], written), written.pieces, strict=True
        ):
            part = converted(part, written.element).resized(piece.lanes)
            for n, run in enumerate(
                [part.value] if apart == 1 else map(part.lane, range(part.count))
            ):
                place = builder.gep(first, [I64((piece.start + n) * apart)])
                builder.store(
                    run, builder.bitcast(place, run.type.as_pointer()), align=part.dtype.itemsize
                )
        return context.get_dummy_value()

    return types.none(base, types.int64, value, given(lanes), given(stride)), lower


@literally
def store_interleaved(
    context: Any, base: Any, offset: Any, values: Any, lanes: Any, stride: Any
) -> Any:
    """As `store` for each of a tuple of vectors, at `offset`, `offset + 1` and so on."""
    written, apart = Vector(_stored(values[0].element), number(lanes)), number(stride)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = zip(values, cgutils.unpack_tuple(builder, args[2]), strict=True)
        parts = [vector.take_apart(builder, value, written) for vector, value in vectors]
        for (start, count, padded), *rows in zip(written.pieces, *parts, strict=True):
            rows = [converted(row, written.element) for row in rows]
            if apart == len(rows):  # there are no gaps, so all the runs are one
                order = [n % apart * padded + n // apart for n in range(count * apart)]
                runs = [joined(rows).pick(order)]
            else:
                runs = transposed(rows)[:count]
            for n, run in enumerate(runs):
                place = builder.gep(args[0], [builder.add(args[1], I64((start + n) * apart))])
                _write_piece(builder, place, run)
        return context.get_dummy_value()

    return types.none(base, types.int64, values, lanes, stride), lower


@literally
def store_where(
    context: Any, mask: Any, base: Any, offset: Any, value: Any, lanes: Any, stride: Any
) -> Any:
    """As `store`, but a lane whose mask is false touches no memory."""
    written, apart = Vector(_stored(value.element), number(lanes)), number(stride)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        masks, parts = (x.take_apart(builder, args[n], written) for x, n in ((mask, 0), (value, 3)))
        for (start, count, _), active, part in zip(written.pieces, masks, parts, strict=True):
            first = builder.gep(args[1], [builder.add(args[2], I64(start * apart))])
            part = converted(part, written.element).resized(count)
            _write_masked(builder, first, part, apart, active)
        return context.get_dummy_value()

    return types.none(mask, base, types.int64, value, lanes, stride), lower


def _write_piece(builder: Any, first: Any, part: Lanes) -> None:
    place = builder.bitcast(first, part.value.type.as_pointer())
    builder.store(part.value, place, align=part.dtype.itemsize)


def _write_masked(builder: Any, first: Any, part: Lanes, stride: int, mask: Lanes) -> None:
    align = part.dtype.itemsize
    if stride != 1 or part.count == 1:
        harmless = _stack(builder, part.value.type.element)
        for n in range(part.count):
            place = builder.select(mask.lane(n), builder.gep(first, [I64(n * stride)]), harmless)
            builder.store(part.lane(n), place, align=align)
        return
    name = f"llvm.masked.store.v{part.count}{'f' if part.dtype.kind == 'f' else 'i'}{8 * align}.p0"
    first = builder.bitcast(first, part.value.type.as_pointer())
    args = [part.value, first, I32(align), mask.resized(part.count).value]
    call(builder, name, ir.VoidType(), args)


@intrinsic
def length_at(context: Any, address: Any) -> Any:
    """The length of a dynamic axis, as a plain integer."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], I64.as_pointer()))

    return types.int64(types.int64), lower


@intrinsic
def prefetch(context: Any, base: Any, offset: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.bitcast(builder.gep(args[0], [args[1]]), ir.IntType(8).as_pointer())
        for_reading, into_l2, data = I32(0), I32(2), I32(1)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), [place, for_reading, into_l2, data])
        return context.get_dummy_value()

    return types.none(base, types.int64), lower


def number(argument: Any) -> int:
    """The value of an optional, literal count."""
    return 1 if argument is None else int(argument.literal_value)


def given(argument: Any) -> Any:
    """The type of an optional argument, for a signature."""
    return types.Omitted(None) if argument is None else argument
