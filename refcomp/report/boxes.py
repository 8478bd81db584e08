"""A graph as one list of boxes to draw, in which the bodies of loops and branches are opened.

Data flows down through a body as through anything else: from the op's operands to the body's
inputs, through its nodes, and into the op's own box, which comes last. No edge leads back up.

A value in a body is named `loop/value`, as it will be once control flow is lowered. So one name
follows an op from the user's function to its kernel.
"""

from __future__ import annotations

from dataclasses import dataclass

from refcomp.ir import Graph, Node, Value
from refcomp.ir.bodies import bodies_of
from refcomp.ir.names import Names
from refcomp.ops.control import COND


@dataclass(frozen=True)
class Box:
    name: str
    value: Value
    node: Node | None  # an input has none
    graph: Graph  # that holds it
    sources: tuple[int, ...]  # the boxes that it reads, by position
    prefix: str = ""  # for the names in its graph
    within: str = ""  # the name of the loop or the branch that it is in
    kind: str = "input"  # of an input: `carry`, `row` or `capture`, if it is a body's


def boxes_of(graph: Graph) -> list[Box]:
    """The inputs first, and each box after its sources. Constants have none."""
    boxes = [Box(x.name, x, None, graph, ()) for x in graph.inputs]
    names = Names(value.name for value in graph.values)

    def add(box: Box) -> int:
        boxes.append(box)
        return len(boxes) - 1

    def add_nodes(graph: Graph, at: dict[Value, int], prefix: str, within: str) -> None:
        for node in graph.nodes:
            name = names.fresh(prefix + node.name) if within else node.name
            read = node.operands[: node.op == COND] if bodies_of(node) else node.operands
            sources = [at[x] for x in read if x in at]
            for key, body in bodies_of(node).items():
                sources += add_body(node, name, key, body, at)
            box = Box(name, node.result, node, graph, tuple(sources), prefix, within)
            at[node.result] = add(box)

    def add_body(node: Node, name: str, key: str, body: Graph, at: dict[Value, int]) -> list[int]:
        prefix = f"{name}.{key}/" if node.op == COND else f"{name}/"
        if all(x.name.startswith(f"{body.name}/") for x in body.values):
            prefix = ""  # it is lowered already
        inner = {}
        operands = node.operands[1:] if node.op == COND else node.operands
        for position, (x, outer) in enumerate(zip(body.inputs, operands, strict=True)):
            own, sources = names.fresh(prefix + x.name), (at[outer],) if outer in at else ()
            inner[x] = add(Box(own, x, None, body, sources, prefix, name, _kind(node, position)))
        add_nodes(body, inner, prefix, name)
        return [inner[x] for x in body.outputs if x in inner]

    add_nodes(graph, {x: position for position, x in enumerate(graph.inputs)}, "", "")
    return boxes


def _kind(node: Node, position: int) -> str:
    carries = 0 if node.op == COND else node.attrs.get("carries", len(node.attrs["body"].outputs))
    if position < carries:
        return "carry"
    return "row" if position < carries + node.attrs.get("scanned", 0) else "capture"
