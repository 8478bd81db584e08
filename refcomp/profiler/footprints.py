"""Footprints: the arithmetic and the bytes that an op needs, counted from its shapes alone.

Divided by a measured time they give rates. Divided by each other they give the op's *intensity*,
which says whether arithmetic or memory should limit it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from refcomp.ir import Graph, Node, lookup
from refcomp.ops.elementwise import STORED
from refcomp.passes.decompose import decompose


def footprint(node: Node) -> dict[str, Any]:
    """One op's entry in a profile. A tensor that it reads twice is counted once."""
    inputs, parameters = list(node.operands), dict(node.attrs)
    if node.op == "kernel":
        inputs += parameters.pop("body").constants  # weights come from memory too
    return {
        "op": node.op,
        "computation": computation(node),
        "memory": sum(value.type.nbytes for value in {*inputs, node.result}),
        "in_shapes": [list(value.shape) for value in inputs],
        "out_shapes": [list(node.result.shape)],
        "dtype": node.result.dtype.name,
        "param": {key: _as_json(value) for key, value in parameters.items()},
        "fuses": [inner.op for inner in parts(node)],
        "origins": list(node.origins),
    }


def computation(node: Node) -> int:
    """A primitive has its own rule. A composite, such as softmax, costs what its formula does."""
    if node.op == "kernel":
        return sum(map(computation, parts(node)))
    if lookup(node.op).family != "composite":
        return lookup(node.op).work(node)
    inputs = tuple(dict.fromkeys(value for value in node.operands if value.data is None))
    primitives = decompose(Graph(inputs, (node,), (node.result,))).nodes
    return sum(lookup(inner.op).work(inner) for inner in primitives)


def parts(node: Node) -> Sequence[Node]:
    """The ops inside a kernel. Any other op is its own only part."""
    return node.attrs["body"].nodes if node.op == "kernel" else [node]


def is_copy(node: Node) -> bool:
    """A copy or a pin, or a kernel that has to store a mere view."""
    views = node.op == "kernel" and all(lookup(x.op).family == "view" for x in parts(node))
    return views or any(inner.op in STORED for inner in parts(node))


def _as_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_as_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
