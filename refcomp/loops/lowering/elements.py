"""How to compute one element of a value: a rule for each family of ops.

`element(value, index)` asks the value's op for the elements of its operands that it needs. Views
only change the index, so they leave no code. The walk ends at values that are in a buffer.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from refcomp.ir import Graph, Node, Value, lookup
from refcomp.ir.names import Names, identifier
from refcomp.ir.sizes import Size, capacity
from refcomp.ir.types import DType, inverse
from refcomp.loops.index import Index, within
from refcomp.loops.lengths import as_index
from refcomp.loops.lowering.reshapes import reshaped_index
from refcomp.loops.stage import (
    Apply,
    Buffer,
    Check,
    Const,
    Inside,
    Instruction,
    Load,
    Lookup,
    Number,
)
from refcomp.ops.elementwise import NEGATIVE_POWER, STORED

Position: TypeAlias = tuple[Index, ...]
Mask: TypeAlias = tuple[Index, ...]
BOOL = np.dtype(bool)


class Body:
    """The straight-line code of one stage, as it is being written."""

    def __init__(self, graph: Graph, buffers: Mapping[Value, Buffer], names: Names) -> None:
        self.graph, self.buffers, self.names = graph, buffers, names
        self.code: list[Instruction] = []
        self._known: dict[tuple[Value, Position, Mask], str] = {}

    def element(self, value: Value, index: Position, mask: Mask = ()) -> str:
        """The name of `value[index]`. Where `mask` fails, the index may be out of range."""
        key = value, index, mask
        if key not in self._known:
            if value.data is not None and value.size == 1:
                self._known[key] = self.constant(value.data.flat[0])
            elif value in self.buffers:
                buffer = self.buffers[value]
                self._known[key] = self.add(Load, f"{buffer.name}_v", buffer, index, mask)
            else:
                self._known[key] = self.compute(self.graph.producers[value], index, mask)
        return self._known[key]

    def compute(self, node: Node, index: Position, mask: Mask = ()) -> str:
        return RULES[lookup(node.op).family](self, node, index, mask)

    def add(self, kind: Callable[..., Instruction], hint: str, *fields: Any) -> str:
        self.code.append(kind(self.names.fresh(identifier(hint)), *fields))
        return self.code[-1].name

    def constant(self, value: Any) -> str:
        return self.add(Const, "const", value)

    def apply(self, hint: str, op: str, dtype: DType, *args: str) -> str:
        return self.add(Apply, hint, op, args, dtype)

    def require(self, arg: str, op: str, bound: str, message: str) -> None:
        self.add(Check, "check", self.apply("ok", op, BOOL, arg, bound), message)


def broadcast_index(operand: Value, index: Position) -> Position:
    """Axes line up from the right, and one of size 1 has only position 0."""
    aligned = zip(operand.shape, index[len(index) - operand.ndim :], strict=True)
    return tuple(Index() if extent == 1 else part for extent, part in aligned)


def replaced(index: Position, axis: int, part: Index) -> Position:
    return (*index[:axis], part, *index[axis + 1 :])


def can_fail(node: Node) -> bool:
    is_gather = lookup(node.op).family == "gather"
    return is_gather or (node.op == "power" and node.result.dtype.kind == "i")


def _elementwise(body: Body, node: Node, index: Position, mask: Mask) -> str:
    args = [body.element(x, broadcast_index(x, index), mask) for x in node.operands]
    if can_fail(node):
        zero = body.constant(node.result.dtype.type(0))
        body.require(args[1], "greater_equal", zero, f"{NEGATIVE_POWER}, in {node.place}")
    return (
        args[0] if node.op in STORED else body.apply(node.name, node.op, node.result.dtype, *args)
    )


def _view(body: Body, node: Node, index: Position, mask: Mask) -> str:
    (x,) = node.operands
    match node.op:
        case "transpose":
            source = tuple(index[axis] for axis in inverse(node.attrs["perm"]))
        case "broadcast":
            source = broadcast_index(x, index)
        case "slice":
            along = zip(index, node.attrs["start"], node.attrs["step"], strict=True)
            source = tuple(part * step + as_index(start) for part, start, step in along)
        case _:
            source = reshaped_index(body, index, node.result.type, x.type)
    return body.element(x, source, mask)


def _join(body: Body, node: Node, index: Position, mask: Mask) -> str:
    """Each part is read under a mask, and a `where` picks the one that this element is in."""
    if node.op == "pad":
        result = body.element(node.operands[1], (), mask)
        parts = [(node.operands[0], [before for before, _ in node.attrs["padding"]])]
    else:
        result, parts, start, axis = "", [], 0, node.attrs["axis"]
        for part in node.operands:
            parts.append((part, [start if n == axis else 0 for n in range(part.ndim)]))
            start += part.shape[axis]
    for part, starts in parts:
        source = tuple(i - as_index(start) for i, start in zip(index, starts, strict=True))
        # Along an axis that the part fills, the loop's own bounds keep the index within it.
        along = zip(source, part.shape, node.result.shape, strict=True)
        cut = [(i, n) for i, n, whole in along if isinstance(n, int) or n != whole]
        inside = tuple(c for i, n in cut for c in within(i, 0, as_index(n)))
        source = broadcast_index(part, source)  # in a part of one row, it can only be that row
        value = body.element(part, source, mask + inside)
        if result and inside:
            chosen = body.add(Inside, "inside", inside)
            value = body.apply(node.name, "where", part.dtype, chosen, value, result)
        result = value
    return result


def _gather(body: Body, node: Node, index: Position, mask: Mask) -> str:
    (x, indices), axis = node.operands, node.attrs["axis"]
    extent, after = x.shape[axis], axis + (indices.ndim if node.op == "take" else 1)
    where = index[axis:after] if node.op == "take" else broadcast_index(indices, index)
    found = looked_up(body, node, indices, where, extent, mask)
    if extent == 0:  # the checks always fail
        return body.constant(x.dtype.type(0))
    return body.element(x, broadcast_index(x, (*index[:axis], found, *index[after:])), mask)


def looked_up(
    body: Body, node: Node, indices: Value, where: Position, extent: int | Size, mask: Mask = ()
) -> Index:
    """`indices[where]`, checked, as an index into an axis of this extent."""
    wide = np.dtype(np.uint64 if indices.dtype == np.uint64 else np.int64)
    position = body.element(indices, where, mask)
    if indices.dtype != wide:
        position = body.apply("position", "cast", wide, position)
    message = f"an index is out of range for an axis of size {extent}, in {node.place}"
    if isinstance(extent, Size):
        position = _within_length(body, position, wide, extent, message)
    else:
        body.require(position, "less", body.constant(wide.type(extent)), message)
        if wide.kind == "i":
            body.require(position, "greater_equal", body.constant(wide.type(-extent)), message)
    room = capacity(extent)
    return Index.var(body.add(Lookup, "row", position, room), room) if room else Index()


def _within_length(body: Body, position: str, dtype: DType, size: Size, message: str) -> str:
    """A position along a dynamic axis, checked. A negative one counts back from the length."""
    length = body.apply("length", "cast", dtype, body.add(Number, "size", as_index(size)))
    zero = body.constant(dtype.type(0))
    is_negative = body.apply("from_end", "less", BOOL, position, zero)
    wrapped = body.apply("wrapped", "add", dtype, position, length)
    position = body.apply("position", "where", dtype, is_negative, wrapped, position)
    body.require(position, "less", length, message)
    body.require(position, "greater_equal", zero, message)
    return position


def _iota(body: Body, node: Node, index: Position, mask: Mask) -> str:
    return body.add(Number, node.name, sum(index, as_index(node.attrs["start"])))


RULES: dict[str, Callable[[Body, Node, Position, Mask], str]] = {
    "elementwise": _elementwise,
    "view": _view,
    "join": _join,
    "gather": _gather,
    "iota": _iota,
}
