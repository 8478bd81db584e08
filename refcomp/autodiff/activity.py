"""Activity analysis: which values vary with the sources? Only those need a gradient."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from refcomp.ir import Graph, Node, Value
from refcomp.ir.bodies import bodies_of
from refcomp.ir.types import is_float
from refcomp.ops.control import COND, PROJECT


def depending_on(graph: Graph, sources: Iterable[Value]) -> set[Value]:
    """The sources and the floats computed from them. Integers and bools only ever jump."""
    active = {source for source in sources if source.size}
    parts: dict[Value, list[bool]] = {}  # of each loop or branch
    for node in graph.nodes:
        varying = [operand in active for operand in node.operands]
        if not any(varying):
            continue
        if node.op == PROJECT:
            is_active = parts[node.operands[0]][node.attrs["index"]]
        elif bodies_of(node):
            parts[node.result] = _varying_results(node, varying)
            is_active = any(parts[node.result])
        else:
            is_active = is_float(node.result.dtype) and node.result.size > 0
        if is_active:
            active.add(node.result)
    return active


def varying_inputs(loop: Node, operands: Sequence[bool]) -> list[bool]:
    """Of a loop's body. A carry that starts as a constant may vary from the next trip on."""
    body, inputs = loop.attrs["body"], list(operands)
    while True:
        carried = _through(body, inputs)[: loop.attrs.get("carries", len(body.outputs))]
        if not (newly := [n for n, varies in enumerate(carried) if varies and not inputs[n]]):
            return inputs
        for n in newly:
            inputs[n] = True


def _varying_results(node: Node, operands: list[bool]) -> list[bool]:
    if node.op == COND:
        first, second = (_through(branch, operands[1:]) for branch in bodies_of(node).values())
        return [a or b for a, b in zip(first, second, strict=True)]
    body, inputs = node.attrs["body"], varying_inputs(node, operands)
    carries = node.attrs.get("carries", len(body.outputs))
    return inputs[:carries] + _through(body, inputs)[carries:]


def _through(body: Graph, inputs: Sequence[bool]) -> list[bool]:
    active = depending_on(
        body, (x for x, varies in zip(body.inputs, inputs, strict=True) if varies)
    )
    return [output in active for output in body.outputs]
