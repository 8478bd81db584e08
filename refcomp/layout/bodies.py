"""Layout inside loops. A body is laid out once the graph around it has fixed its inputs' orders."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from refcomp.ir import Graph, Node
from refcomp.layout.inference import Layouts
from refcomp.ops.control import WHILE_LOOP
from refcomp.passes.in_place import make_overwrites_safe


def lay_out_bodies(graph: Graph, lay_out: Callable[[Graph], Graph]) -> Graph:
    """Apply `lay_out` to each body, outermost first, and have it write its carries in place."""

    def inside(loop: Node) -> Node:
        body: Graph = loop.attrs["body"]
        orders = {x.name: graph.order(y) for x, y in zip(body.inputs, loop.operands, strict=True)}
        carries = {n: n for n in range(len(body.outputs))}
        body = make_overwrites_safe(lay_out(replace(body, orders=orders)), carries)
        return replace(loop, attrs={"body": lay_out_bodies(body, lay_out)})

    nodes = tuple(inside(node) if node.op == WHILE_LOOP else node for node in graph.nodes)
    return graph if nodes == graph.nodes else replace(graph, nodes=nodes)


def merged(parts: list[Layouts]) -> Layouts:
    """The layouts of a graph and of its bodies, as one. Each trip's cost is counted once."""
    if len(parts) == 1:
        return parts[0]
    by_name = {name: layout for part in parts for name, layout in part.items()}
    copies = tuple(copy for part in parts for copy in part.copies)
    return Layouts(by_name, copies, sum(part.cost for part in parts))
