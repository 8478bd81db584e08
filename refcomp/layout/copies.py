"""Applying a layout: write the orders into the graph, and insert the copies that they need."""

from __future__ import annotations

from dataclasses import replace

from refcomp.ir import Graph, Node, Value
from refcomp.ir.errors import InputError
from refcomp.ir.names import Names
from refcomp.layout.inference import Layouts
from refcomp.ops.elementwise import STORED


def apply(graph: Graph, layouts: Layouts) -> Graph:
    """The same computation, with every value's order in `graph.orders`."""
    orders = {name: layout.order for name, layout in layouts.items()}
    if {n: len(order) for n, order in orders.items()} != {v.name: v.ndim for v in graph.values}:
        raise InputError(f"these layouts were inferred for another graph than {graph.name}")
    wanted = {(user, copy.value): copy for copy in layouts.copies for user in copy.users}
    names, nodes = Names(orders), []
    made: dict[int, Value] = {}
    for node in graph.nodes:
        operands = list(node.operands)
        for index, operand in enumerate(operands):
            copy = wanted.get((node.name, operand.name))
            if copy is None or node.op in STORED:  # a pin is its own copy
                continue
            if id(copy) not in made:
                made[id(copy)] = result = Value(names.fresh(f"{operand.name}.copy"), operand.type)
                orders[result.name] = copy.order
                nodes.append(Node("copy", (operand,), {"order": copy.order}, result, node.origins))
            operands[index] = made[id(copy)]
        nodes.append(replace(node, operands=tuple(operands)))
    return replace(graph, nodes=tuple(nodes), orders=orders)
