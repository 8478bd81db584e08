"""What the code that walks a plan needs and numba lacks: calls by address, and atomics."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

I32, I64 = ir.IntType(32), ir.IntType(64)


def _cell(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`&array[index]`, for an intrinsic that takes those two first."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


def _call(builder: Any, address: Any, result: Any, args: list[Any]) -> Any:
    function = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(builder.inttoptr(address, function.as_pointer()), args)


@intrinsic
def call_kernel(
    context: Any, table: Any, first: Any, address: Any, task_id: Any, num_tasks: Any
) -> Any:
    """`kernel(task_id, num_tasks, &table[first])`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, args[2], I32, [*args[3:], _cell(context, builder, signature, args)])

    return types.int32(table, *[types.int64] * 4), lower


@intrinsic
def call_address(context: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, args[0], I32, [])

    return types.int32(types.int64), lower


@intrinsic
def read_clock(context: Any, address: Any) -> Any:
    """Nanoseconds by Python's own `perf_counter`. It returns them, or from 3.13 stores them."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            slot = builder.alloca(I64)
        builder.store(I64(-1), slot)
        returned, stored = _call(builder, args[0], I64, [slot]), builder.load(slot)
        return builder.select(builder.icmp_signed("==", stored, I64(-1)), returned, stored)

    return types.int64(types.int64), lower


@intrinsic
def data_of(context: Any, array_id: Any) -> Any:
    """The data pointer of the NumPy array whose `id` is given: the first field after the header.

    Asking for it in Python would take longer than a small program takes to run.
    """

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        field = builder.add(args[0], I64(object.__basicsize__))
        return builder.load(builder.inttoptr(field, I64.as_pointer()))

    return types.int64(types.int64), lower


@intrinsic
def increment(context: Any, counters: Any, index: Any) -> Any:
    """Add 1 atomically, and return the old value. Earlier writes become visible with it."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw(
            "add", _cell(context, builder, signature, args), I64(1), "acq_rel"
        )

    return types.int64(counters, types.int64), lower


@intrinsic
def raise_to(context: Any, counters: Any, index: Any, value: Any) -> Any:
    """As `increment`, but it keeps the larger of the counter and `value`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cell = _cell(context, builder, signature, args)
        return builder.atomic_rmw("max", cell, args[2], "acq_rel")

    return types.int64(counters, types.int64, types.int64), lower


@intrinsic
def read_flag(context: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.IntType(8).as_pointer()))

    return types.uint8(types.int64), lower


@intrinsic
def observe(context: Any, counters: Any, index: Any) -> Any:
    """Read a counter, and with it everything that was written before it was incremented."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_cell(context, builder, signature, args), "acquire", 8)

    return types.int64(counters, types.int64), lower
