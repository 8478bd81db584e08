"""Control flow: ops that hold graphs, their *bodies*, and run them as often as the data says.

A body sees nothing of the graph around it. Whatever it reads from there is an operand of the op
and an input of the body: a *capture*. A *carry* is a value that each trip of a loop hands to the
next. A body's inputs stand for the op's operands, in order.

These ops have several results, so their value is a tuple, and `project` takes one part of it. Their
meanings are given the interpreter's `run(graph, arrays)` first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from refcomp.ir.graph import Graph, Node
from refcomp.ir.op import Op, lookup, no_arithmetic, register, require
from refcomp.ir.sizes import capacity
from refcomp.ir.types import Array, TensorType, TupleType

SCAN, WHILE_LOOP, COND = "control.scan", "control.while_loop", "control.cond"
PROJECT = "control.project"
Run: TypeAlias = Callable[[Graph, Sequence[Array]], list[Array]]
FLAG = TensorType((), bool)


def _results(body: Graph, operands: Sequence[TensorType]) -> list[TensorType]:
    require(isinstance(body, Graph), "a body must be a graph")
    taken = [value.type for value in body.inputs]
    require(taken == list(operands), f"{body.name} takes ({_listed(taken)})")
    return [value.type for value in body.outputs]


def _require_carried(given: Sequence[TensorType], returned: Sequence[TensorType]) -> None:
    problem = f"the carries are ({_listed(given)}), but the body returns ({_listed(returned)})"
    require(list(given) == list(returned), problem)


def _listed(types: Sequence[TensorType]) -> str:
    return ", ".join(map(str, types))


def _while_type(*operands: TensorType, body: Graph) -> TupleType:
    """The operands are the carries and then the captures. The body returns the next carries.

    The first carry is the *flag*: the loop goes on while it is true.
    """
    results = _results(body, operands)
    require(results[:1] == [FLAG], f"the first carry must be a {FLAG}")
    _require_carried(operands[: len(results)], results)
    return TupleType(results)


def _while_loop(run: Run, *operands: Array, body: Graph) -> list[Array]:
    carries, captures = list(operands[: len(body.outputs)]), operands[len(body.outputs) :]
    while carries[0]:
        carries = run(body, [*carries, *captures])
    return carries


def _scan_type(
    *operands: TensorType, body: Graph, carries: int, scanned: int, length: int
) -> TupleType:
    """The operands are the carries, the scanned arrays and the captures.

    Each trip gets one row of each scanned array. It returns the next carries, and then rows that
    the op stacks.
    """
    counts = carries, scanned, capacity(length)
    require(all(type(n) is int and n >= 0 for n in counts), "the counts must be from 0 up")
    require(carries + scanned <= len(operands), "there are too few operands")
    arrays = operands[carries : carries + scanned]
    require(all(x.shape[:1] == (length,) for x in arrays), f"scanned arrays need {length} rows")
    rows = [TensorType(x.shape[1:], x.dtype) for x in arrays]
    results = _results(body, [*operands[:carries], *rows, *operands[carries + scanned :]])
    _require_carried(operands[:carries], results[:carries])
    stacked = [TensorType((length, *row.shape), row.dtype) for row in results[carries:]]
    return TupleType([*results[:carries], *stacked])


def _scan(
    run: Run, *operands: Array, body: Graph, carries: int, scanned: int, length: int
) -> list[Array]:
    carried, arrays = list(operands[:carries]), operands[carries : carries + scanned]
    stacked = [np.empty((length, *row.shape), row.dtype) for row in body.outputs[carries:]]
    for trip in range(length):
        rows = [array[trip, ...] for array in arrays]
        results = run(body, [*carried, *rows, *operands[carries + scanned :]])
        carried = results[:carries]
        for array, row in zip(stacked, results[carries:], strict=True):
            array[trip] = row
    return [*carried, *stacked]


def _cond_type(
    predicate: TensorType, *operands: TensorType, if_true: Graph, if_false: Graph
) -> TupleType:
    """Only the chosen body runs. Both take all the operands after the predicate."""
    require(predicate == FLAG, f"the predicate must be a {FLAG}")
    first, second = _results(if_true, operands), _results(if_false, operands)
    require(first == second, f"the bodies return ({_listed(first)}) and ({_listed(second)})")
    return TupleType(first)


def _cond(
    run: Run, predicate: Array, *operands: Array, if_true: Graph, if_false: Graph
) -> list[Array]:
    return run(if_true if predicate else if_false, operands)


def _project_type(results: TensorType, *, index: int) -> TensorType:
    parts = results.parts if isinstance(results, TupleType) else ()
    require(type(index) is int and 0 <= index < len(parts), f"there is no part {index}")
    return parts[index]


def _project(run: Run, results: Sequence[Array], *, index: int) -> Any:
    return results[index]


def _work(node: Node) -> int:
    """Of the larger branch, of all a scan's trips, or of one trip where the data decides."""
    bodies = [attr for attr in node.attrs.values() if isinstance(attr, Graph)]
    each = max(sum(lookup(inner.op).work(inner) for inner in body.nodes) for body in bodies)
    return each * capacity(node.attrs.get("length", 1))


register(Op(WHILE_LOOP, "control", _while_type, _while_loop, work=_work, since=2))
register(Op(SCAN, "control", _scan_type, _scan, work=_work, since=2))
register(Op(COND, "control", _cond_type, _cond, work=_work, since=2))
register(Op(PROJECT, "control", _project_type, _project, work=no_arithmetic, since=2))
