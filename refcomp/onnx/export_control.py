"""Loops and branches as ONNX's Loop and If.

An ONNX body may read any value of the graphs around it, so a capture is simply used by its name.
Both kinds of loop become a Loop, whose body takes the trip's number, a flag and the carries.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import onnx

from refcomp.ir import Graph, Node, TensorType
from refcomp.ir.errors import Unsupported
from refcomp.ir.types import TupleType
from refcomp.onnx.writer import Tensor, Writer, apply, declared, reshape
from refcomp.ops.control import COND, FLAG, SCAN

MOST_NESTED = 30  # protobuf reads messages up to 100 deep, and each body takes three levels
TRIP = TensorType((), np.int64)
WriteGraph: TypeAlias = Callable[[Writer, Graph, Sequence[Tensor]], list[Tensor]]


def write_control(
    writer: Writer, node: Node, operands: list[Tensor], write: WriteGraph
) -> list[Tensor]:
    """Every result of a scan, a while loop or a branch."""
    assert isinstance(node.result.type, TupleType)
    results = node.result.type.parts
    if not results:
        return []
    if writer.depth == MOST_NESTED:
        raise Unsupported(
            f"cannot export {node.place}: an ONNX file holds loops and branches nested at most "
            f"{MOST_NESTED} deep. Save this graph as .rc instead."
        )
    form = {SCAN: _scan, COND: _cond}.get(node.op, _while_loop)
    return form(writer, node, operands, results, write)


def _scan(
    writer: Writer,
    node: Node,
    operands: list[Tensor],
    results: Sequence[TensorType],
    write: WriteGraph,
) -> list[Tensor]:
    count, scanned, length = (node.attrs[key] for key in ("carries", "scanned", "length"))
    carries, outside = operands[:count], operands[count:]
    if length == 0:
        return [*carries, *map(writer.empty, results[count:])]

    def step(trip: Tensor, flag: Tensor, *carried: Tensor) -> list[Tensor]:
        rows = [apply("Gather", array, trip) for array in outside[:scanned]]
        return [flag, *write(writer, node.attrs["body"], [*carried, *rows, *outside[scanned:]])]

    returned = [value.type for value in node.attrs["body"].outputs]
    body = _body(writer, step, [TRIP, FLAG, *results[:count]], [FLAG, *returned])
    inputs = [writer.size(length), writer.constant(True), *carries]
    found = writer.results("Loop", inputs, [t.dtype for t in results], body=body)
    # After no trips, a runtime cannot know the shape of a row.
    stacked = zip(found[count:], results[count:], strict=True)
    return [*found[:count], *(reshape(x, t.shape) if t.is_dynamic else x for x, t in stacked)]


def _while_loop(
    writer: Writer,
    node: Node,
    operands: list[Tensor],
    results: Sequence[TensorType],
    write: WriteGraph,
) -> list[Tensor]:
    carries, captures = operands[: len(results)], operands[len(results) :]

    def step(trip: Tensor, flag: Tensor, *carried: Tensor) -> list[Tensor]:
        following = write(writer, node.attrs["body"], [*carried, *captures])
        return [following[0], *following]

    body = _body(writer, step, [TRIP, FLAG, *results], [FLAG, *results])
    no_limit = Tensor(writer, "", TRIP.dtype)
    inputs = [no_limit, carries[0], *carries]
    return writer.results("Loop", inputs, [t.dtype for t in results], body=body)


def _cond(
    writer: Writer,
    node: Node,
    operands: list[Tensor],
    results: Sequence[TensorType],
    write: WriteGraph,
) -> list[Tensor]:
    def branch(key: str) -> onnx.GraphProto:
        return _body(writer, lambda: write(writer, node.attrs[key], operands[1:]), [], results)

    branches = {"then_branch": branch("if_true"), "else_branch": branch("if_false")}
    return writer.results("If", operands[:1], [t.dtype for t in results], **branches)


def _body(
    writer: Writer,
    function: Callable[..., list[Tensor]],
    takes: Sequence[TensorType],
    gives: Sequence[TensorType],
) -> onnx.GraphProto:
    """The nodes that `function` writes, as a graph."""
    prefix = writer.prefix
    with writer.subgraph() as graph:
        inputs = [Tensor(writer, writer.names.fresh(f"{prefix}.in"), t.dtype) for t in takes]
        results = function(*inputs)
        writer.prefix = prefix
        outputs = [apply("Identity", x) for x in results]  # each must be the body's own value
    graph.input.extend(map(declared, (x.name for x in inputs), takes))
    graph.output.extend(map(declared, (x.name for x in outputs), gives))
    return graph
