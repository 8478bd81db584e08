"""Narrow weights stay narrow in memory, and are *unpacked* in registers, where they are used.

A matrix times a vector reads each weight once, so its time is that of its bytes. A quantised weight
is a small constant and a few cheap ops: `(cast(q) - zero) * scale`. Folding them, or giving them a
kernel, would store the wide weights after all. So folding leaves them, and fusion and lowering
treat them as they do views: they are done again by whoever reads them.
"""

from __future__ import annotations

import numpy as np

from refcomp.ir import Builder, Graph, Node, Value, lookup
from refcomp.ir.types import is_float
from refcomp.ops.narrow import is_narrow

LEAST_WEIGHTS = 4096  # elements; a smaller constant stays in the cache however wide it is
MANY_TIMES = 8  # an operand this much larger than the other is what a matmul spends its time on
_CHEAP = {"cast", "add", "subtract", "multiply", "negative"}
_CHEAP |= {"right_shift", "left_shift", "bitwise_and", "bitwise_xor"}


def is_cheap(node: Node) -> bool:
    return node.op in _CHEAP or lookup(node.op).family == "view"


def widens_weights(node: Node) -> bool:
    """Whether it casts many numbers of one or two bytes to a wider dtype."""
    if node.op != "cast" or node.result.size < LEAST_WEIGHTS:
        return False
    old, new = node.operands[0].dtype, node.result.dtype
    return old != np.bool_ and old.itemsize <= 2 and old.itemsize < new.itemsize


def unpacking(graph: Graph) -> set[Node]:
    """The nodes that make wide weights from narrow ones."""
    fixed: dict[Value, Node] = {}  # cheap functions of constants
    found: set[Node] = set()
    for node in graph.nodes:
        if is_cheap(node) and all(x.data is not None or x in fixed for x in node.operands):
            fixed[node.result] = node
            if widens_weights(node) or any(fixed.get(x) in found for x in node.operands):
                found.add(node)
        elif widens_weights(node) and _is_passed_weights(graph, node):
            found.add(node)
    for node in reversed(fixed.values()):  # and what comes before the cast, such as a shift
        if node in found:
            found.update(fixed[x] for x in node.operands if x in fixed)
    return found


def _is_passed_weights(graph: Graph, cast: Node) -> bool:
    """Whether it widens an input, or a view of one, for matmuls that have few rows."""
    source = cast.operands[0]
    while (view := graph.producers.get(source)) and lookup(view.op).family == "view":
        source = view.operands[0]
    return (
        is_narrow(source.dtype)
        and source not in graph.producers
        and all(
            user.op == "matmul"
            and cast.result.size >= MANY_TIMES * min(x.size for x in user.operands)
            for user in graph.users[cast.result]
        )
    )


def scale_afterwards(builder: Builder, node: Node) -> Value | None:
    """`x @ (cast(q) * scale)` becomes `(x @ cast(q)) * scale`, if each column has one scale.

    The scale is then part of the epilogue: one product for each result, not one for each term.
    """
    if node.op != "matmul" or not is_float(node.result.dtype):
        return None
    x, weights = node.operands
    product = builder.producer(weights)
    transposed = product is not None and product.attrs.get("perm") == (1, 0)
    if product and transposed:
        product = builder.producer(product.operands[0])
    if product is None or product.op != "multiply" or product.result.ndim != 2:
        return None
    numbers, scale = product.operands
    if scale.data is None or numbers.shape != product.result.shape:
        return None
    scales = np.atleast_2d(scale.data).T if transposed else np.atleast_2d(scale.data)
    if len(scales) > 1 or not np.isfinite(scales).all() or not _is_quantised(builder, numbers):
        return None
    numbers = builder.transpose(numbers, perm=(1, 0)) if transposed else numbers
    return builder.multiply(builder.matmul(x, numbers), scales)


def _is_quantised(builder: Builder, value: Value) -> bool:
    """Whether it is a widened constant, perhaps less a zero point."""
    node = builder.producer(value)
    if node and node.op == "subtract" and node.operands[1].data is not None:
        node = builder.producer(node.operands[0])
    return node is not None and widens_weights(node) and node.operands[0].data is not None
