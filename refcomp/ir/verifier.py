"""The verifier: the rules that every graph obeys. It runs after every pass.

A broken pass is then caught where it breaks the graph, not three stages later.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from refcomp.ir.errors import GraphError
from refcomp.ir.graph import Graph, Node, Value
from refcomp.ir.op import Op, lookup, require, result_type
from refcomp.ir.sizes import Size
from refcomp.ir.types import TensorType, TupleType, is_order

# A node cannot change, and most go through pass after pass. But a user's op can be redefined.
_VERIFIED: WeakKeyDictionary[Node, Op] = WeakKeyDictionary()


def verify(graph: Graph) -> None:
    """Raise `GraphError` unless the graph is in SSA form and every shape rule holds."""
    defined: set[Value] = set()
    names: set[str] = set()

    def define(value: Value) -> None:
        require(value.name not in names, f"the name {value.name} is defined twice")
        if (order := graph.orders.get(value.name)) is not None:
            require(is_order(order, value.ndim), f"{order} is no order for {value!r}")
        names.add(value.name)
        defined.add(value)

    for value in graph.inputs:
        require(value.data is None, f"input {value.name} holds data")
        define(value)
    for value in graph.constants:
        require(TensorType.of(value.data) == value.type, f"the data of {value!r} has another type")
        define(value)
    for node in graph.nodes:
        try:
            for operand in node.operands:
                require(operand in defined, f"it reads {operand.name}, which is not yet defined")
            _verify_node(node)
        except GraphError as error:
            raise GraphError(f"node {node.place}: {error}") from None
        define(node.result)
    for value in graph.outputs:
        require(value in defined, f"output {value.name} is not defined")
        require(not isinstance(value.type, TupleType), f"output {value.name} is a tuple")


def _verify_node(node: Node) -> None:
    if (op := lookup(node.op)) is _VERIFIED.get(node):
        return
    for key, attr in node.attrs.items():
        _verify_attr(key, attr)
    found = result_type(node.op, [operand.type for operand in node.operands], node.attrs)
    if found != node.result.type:
        raise GraphError(f"it is declared {node.result.type}, but {node.op} gives {found}")
    if not any(isinstance(attr, Graph) for attr in node.attrs.values()):
        _VERIFIED[node] = op


def _verify_attr(key: str, attr: Any) -> None:
    if isinstance(attr, Graph):
        verify(attr)
    elif isinstance(attr, tuple):
        for item in attr:
            _verify_attr(key, item)
    elif attr is not None and not isinstance(attr, int | float | str | Size):
        raise GraphError(f"attribute {key} must be a number, a string, None or a tuple of them")
