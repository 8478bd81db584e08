"""Building graphs, from nothing (`Builder`) or from another graph (`rewrite`).

The builder checks each op's shape rule as the node is added, so a mistake is reported on the line
that makes it.
"""

from __future__ import annotations

import functools
import linecache
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import FrameType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from refcomp.ir.errors import GraphError, TraceWarning
from refcomp.ir.graph import Graph, Node, Value
from refcomp.ir.limits import require_nodes_fit
from refcomp.ir.names import Names
from refcomp.ir.op import OPS, complete_attrs, result_type
from refcomp.ir.sharing import CONSTANTS
from refcomp.ir.sizes import Size
from refcomp.ir.types import Order, TensorType, is_float, is_order

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = (_PACKAGE, os.path.dirname(np.__file__) + os.sep)
_EXAMPLES = os.path.join(_PACKAGE, "examples")
LOOK_BACK = (
    "Inside rc.rewrite, graph.producers and graph.users describe the old graph, whose values may "
    "have been replaced. Use builder.producer(value), which gives None for an input or a constant"
)


def user_frame() -> FrameType:
    """The innermost caller that is the user's code, not refcomp's or NumPy's."""
    frame = sys._getframe(1)
    while frame.f_back and (file := frame.f_code.co_filename).startswith(_LIBRARIES):
        if file.startswith(_EXAMPLES):
            break
        frame = frame.f_back
    return frame


def source_line(frame: FrameType) -> str:
    file = frame.f_code.co_filename
    text = linecache.getline(file, frame.f_lineno).strip()
    return f"{os.path.basename(file)}:{frame.f_lineno}  {text}".strip()


def warn(problem: str, advice: str) -> None:
    """Give a `TraceWarning` that points at the user's line."""
    frame = user_frame()
    warnings.warn_explicit(
        f"{problem}.\n  {advice}",
        TraceWarning,
        frame.f_code.co_filename,
        frame.f_lineno,
        frame.f_globals.get("__name__"),
        frame.f_globals.setdefault("__warningregistry__", {}),
    )


class Builder:
    """Builds a graph one node at a time. Every op is also a method.

    ```python
    b = rc.Builder()
    x = b.input("x", (4, 8), "float32")
    graph = b.build(b.sum(b.multiply(x, 2.0), axes=(1,)))
    ```
    """

    def __init__(self, name: str = "main") -> None:
        self._name = name
        self._names = Names()
        self._inputs: list[Value] = []
        self._orders: dict[str, Order] = {}
        self._nodes: dict[Value, Node] = {}
        self._replacing: Node | None = None

    def input(
        self,
        name: str,
        shape: Sequence[int | Size],
        dtype: DTypeLike = "float32",
        order: Sequence[int] | None = None,
    ) -> Value:
        """Add an input. `order` lists its axes in memory, outermost first."""
        value = Value(self._names.fresh(name), TensorType(shape, dtype))
        if order is not None:
            if not is_order(tuple(order), value.ndim):
                raise GraphError(f"order {order} must list each axis of {name}: {value.type} once")
            self._orders[value.name] = tuple(order)
        self._inputs.append(value)
        return value

    def constant(self, data: ArrayLike, name: str | None = None) -> Value:
        """Add a constant. Later changes to `data` do not reach it."""
        array = np.asarray(data)
        found = TensorType.of(array)
        array = CONSTANTS.share(np.asarray(array, found.dtype))
        return Value(self._fresh(name, "c"), found, array)

    def op(
        self,
        op: str,
        /,
        *operands: Any,
        name: str | None = None,
        origins: Sequence[str] | None = None,
        **attrs: Any,
    ) -> Value:
        """Add a node. An array operand becomes a constant; a number takes its neighbour's dtype."""
        if origins is None:
            origins = self._replacing.origins if self._replacing else [source_line(user_frame())]
        values = tuple(self._operand(operand, operands) for operand in operands)
        attrs = complete_attrs(op, values[0].ndim if values else 0, attrs)
        try:
            found = result_type(op, [value.type for value in values], attrs)
        except GraphError as error:
            raise GraphError("\n  ".join([str(error), *origins[:1]])) from None
        require_nodes_fit(len(self._nodes) + 1)
        result = Value(self._fresh(name, op.rpartition(".")[2]), found)
        self._nodes[result] = Node(op, values, attrs, result, tuple(origins))
        return result

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if op not in OPS:
            raise AttributeError(f"there is no op or Builder method named {op!r}")
        return functools.partial(self.op, op)

    def producer(self, value: Value) -> Node | None:
        """The node that computes `value`; None for an input or a constant."""
        return self._nodes.get(value)

    @property
    def nodes(self) -> tuple[Node, ...]:
        """Those added so far."""
        return tuple(self._nodes.values())

    def replace_nodes(self, start: int, nodes: Sequence[Node]) -> None:
        """Swap the nodes from `start` on for others, which must define the values still in use."""
        while len(self._nodes) > start:
            self._nodes.popitem()
        self._nodes.update((node.result, node) for node in nodes)
        self._names.taken.update(node.name for node in nodes)

    def build(self, *outputs: Value, names: Sequence[str] = ()) -> Graph:
        """The finished graph. `names` are what the outputs are called outside it."""
        for value in outputs:
            self._operand(value, ())
        nodes = tuple(self._nodes.values())
        return Graph(tuple(self._inputs), nodes, outputs, self._name, tuple(names), self._orders)

    def _fresh(self, name: str | None, kind: str) -> str:
        return self._names.fresh(
            name or (f"{self._replacing.name}.{kind}" if self._replacing else kind)
        )

    def _has(self, value: Value) -> bool:
        return value.data is not None or value in self._nodes or value in self._inputs

    def _operand(self, operand: Any, neighbours: Sequence[Any]) -> Value:
        if isinstance(operand, Value):
            if not self._has(operand):
                advice = f". {LOOK_BACK}" if self._replacing else ""
                raise GraphError(f"{operand.name} belongs to another graph{advice}")
            return operand
        if not neighbours:
            raise GraphError(f"an output must be a value of this graph, not {operand!r}")
        dtypes = [other.dtype for other in neighbours if isinstance(other, Value)]
        if type(operand) in (int, float) and dtypes:
            dtype = dtypes[-1] if is_float(dtypes[-1]) else np.result_type(dtypes[-1], operand)
            operand = np.array(operand, dtype)
        return self.constant(operand)


Rule: TypeAlias = Callable[[Builder, Node], Value | None]


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """Copy a graph, letting `rule(builder, node)` replace each node's result or return None.

    The rule sees nodes in order, with their operands already rewritten, and can look further back
    with `builder.producer`. A new value inherits the node's name, and an old one its origins.
    Nodes that fall out of use are left for dead-code elimination.
    """
    builder = Builder(graph.name)
    builder._names = Names(value.name for value in graph.values)
    builder._inputs, builder._orders = list(graph.inputs), dict(graph.orders)
    nodes = builder._nodes
    new: dict[Value, Value] = {}
    merged: dict[Value, list[str]] = {}
    for node in graph.nodes:
        if any(operand in new for operand in node.operands):
            node = replace(node, operands=tuple(new.get(v, v) for v in node.operands))
        builder._replacing, before = node, len(nodes)
        try:
            value = rule(builder, node)
        except KeyError as error:
            if not (error.args and isinstance(error.args[0], Value)):
                raise
            problem = f"the rule for {node.place} looked up {error.args[0].name} in vain"
            raise GraphError(f"{problem}. {LOOK_BACK}") from error
        if value is None or value is node.result:
            nodes[node.result] = node
        elif not isinstance(value, Value) or value.type != node.result.type:
            raise GraphError(f"the replacement for {node.place} {_misfit(node, value)}")
        elif len(nodes) > before and value is next(reversed(nodes)):
            nodes[node.result] = replace(nodes.pop(value), result=node.result)
        elif not builder._has(value):
            raise GraphError(f"the replacement for {node.place} is not in this graph. {LOOK_BACK}")
        else:
            new[node.result] = value
            merged.setdefault(value, []).extend(node.origins)
    for value, origins in merged.items():
        if value in nodes:
            everything = dict.fromkeys([*nodes[value].origins, *origins])
            nodes[value] = replace(nodes[value], origins=tuple(everything))
    return builder.build(*(new.get(v, v) for v in graph.outputs), names=graph.output_names)


def _misfit(node: Node, value: object) -> str:
    if isinstance(value, Value):
        return f"must be a {node.result.type} too, but {value.name} is a {value.type}"
    hint = "its `.result`" if isinstance(value, Node) else "`builder.constant(array)` for data"
    return f"must be a Value, or None to keep it, not a {type(value).__name__}: use {hint}"
