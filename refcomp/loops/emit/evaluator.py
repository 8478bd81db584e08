"""The evaluator: run a nest's statements one element at a time, in plain Python.

It is to loops what the interpreter is to graphs. It trusts nothing: it checks every index, and it
remembers which iteration of a parallel loop touched each element, to catch races that the hardware
would show only now and then.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from refcomp.ir import lookup
from refcomp.ir.errors import OutOfRange, ScheduleError
from refcomp.ir.sizes import Lengths, Size, at
from refcomp.ir.types import Array, inverse, is_float
from refcomp.loops.emit.phases import phases
from refcomp.loops.index import Index
from refcomp.loops.lengths import lengths_in
from refcomp.loops.stage import Apply, Buffer, Check, Const, Inside, Load, Lookup, Number, Stages
from refcomp.loops.statements import For, If, Local, Sort, Statements, Store

MOST_STORES = 5_000_000  # about a minute
Cell: TypeAlias = tuple[Buffer, tuple[int, ...]]


class Race(ScheduleError):
    """Two iterations of a parallel loop touch one element, and at least one of them writes it."""


def evaluate(
    stages: Stages, inputs: Mapping[Buffer, Array], output: Buffer, lengths: Lengths | None = None
) -> Array:
    lengths = lengths or {}
    machine = _Machine({**inputs, output: _unwritten(output)})
    with np.errstate(all="ignore"):
        for stage, statements in phases(stages):
            machine.point.update((size, at(size, lengths)) for size in lengths_in(statements))
            old = stage.buffer.overwrites
            if old is None:
                machine.memory[stage.buffer] = _unwritten(stage.buffer)
            else:  # one array for both, so that a read after a write sees it
                machine.memory[stage.buffer] = machine.memory[old] = machine.memory[old].copy("K")
            machine.touched.clear()  # every task of a phase ends before the next phase starts
            machine.run(statements)
    shape = (output.value or output.type).shape
    result: Array = machine.array(output)[(..., *(slice(at(size, lengths)) for size in shape))]
    return result


def _unwritten(buffer: Buffer) -> Array:
    """Filled with a value that will be noticed if it reaches a result."""
    shape, dtype = [buffer.type.shape[axis] for axis in buffer.order], buffer.type.dtype
    return np.full(shape, np.nan if is_float(dtype) else 113, dtype).transpose(
        inverse(buffer.order)
    )


class _Machine:
    def __init__(self, memory: dict[Buffer, Array]) -> None:
        self.memory = memory
        self.point: dict[str | Size, int] = {}
        self.parallel: str | None = None
        self.private: set[Buffer] = set()
        self.touched: dict[Cell, tuple[int, bool]] = {}
        self.stores = 0

    def run(self, statements: Statements) -> None:
        for statement in statements:
            match statement:
                case For(loop, body, stops):
                    outer = self.parallel
                    self.parallel = loop.name if loop.kind == "parallel" else outer
                    for n in range(min([loop.extent, *(stop.at(self.point) for stop in stops)])):
                        self.point[loop.name] = n
                        self.run(body)
                    self.parallel = outer
                case If(conditions, body) if self.holds(conditions):
                    self.run(body)
                case Local(buffer, body):
                    self.memory[buffer] = _unwritten(buffer)
                    self.private |= {buffer} if self.parallel else set()
                    self.run(body)
                case Sort() if self.holds(statement.guards):
                    order = np.argsort(self.memory[statement.keys], kind="stable")
                    self.memory[statement.buffer][0] = order
                case Store() if self.holds(statement.guards):
                    self.store(statement)

    def holds(self, conditions: tuple[Index, ...]) -> bool:
        return all(condition.at(self.point) >= 0 for condition in conditions)

    def store(self, store: Store) -> None:
        self.stores += 1
        if self.stores > MOST_STORES:
            raise ScheduleError(
                f"the evaluator stops after {MOST_STORES:,} stores. Try the schedule on smaller "
                "arrays, or run it with rc.compile(nest)."
            )
        known: dict[str, Any] = {}
        for instruction in store.code:
            match instruction:
                case Load(name, buffer, index, mask) if self.holds(mask):
                    known[name] = self.array(buffer)[self.cell(buffer, index, writes=False)]
                case Load(name, buffer, _, _):
                    known[name] = buffer.type.dtype.type(0)
                case Const(name, value):
                    known[name] = value
                case Number(name, number):
                    known[name] = np.int64(number.at(self.point))
                case Inside(name, conditions):
                    known[name] = np.bool_(self.holds(conditions))
                case Apply(name, "cast", (arg,), dtype):
                    known[name] = lookup("cast").meaning(known[arg], dtype=dtype.name)
                case Apply(name, op, args, _):
                    known[name] = lookup(op).meaning(*(known[arg] for arg in args))
                case Check(_, arg, message) if not known[arg]:
                    raise OutOfRange(message)
                case Lookup(name, arg, extent):
                    self.point[name] = int(known[arg]) % extent
        array, cell = self.memory[store.buffer], self.cell(store.buffer, store.index, writes=True)
        values = [known[name] for name in store.values]
        if store.reducer == "multiply_add":
            array[cell] += values[0] * values[1]
        else:
            array[cell] = (
                getattr(np, store.reducer)(array[cell], *values) if store.reducer else values[0]
            )

    def array(self, buffer: Buffer) -> Any:
        return buffer.value.data if buffer.value and buffer.is_constant else self.memory[buffer]

    def cell(self, buffer: Buffer, index: tuple[Index, ...], writes: bool) -> tuple[int, ...]:
        cell = tuple(part.at(self.point) for part in index)
        shape = self.array(buffer).shape  # an input's may be less than its capacity
        if not all(0 <= n < extent for n, extent in zip(cell, shape, strict=True)):
            raise ScheduleError(
                f"{buffer.name}{list(cell)} is outside {buffer.type}, at {self.point}"
            )
        if self.parallel and buffer not in self.private:
            now = self.point[self.parallel]
            buffer = buffer.overwrites or buffer
            first, written = self.touched.get((buffer, cell), (now, False))
            if first != now and (writes or written):
                raise Race(
                    f"a race on {buffer.name}{list(cell)}: parallel iterations {self.parallel}="
                    f"{first} and {self.parallel}={now} both touch it, and one of them writes it"
                )
            self.touched[buffer, cell] = first, written or writes
        return cell
