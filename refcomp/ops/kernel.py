"""A kernel is a node that holds a small graph: the ops that fusion put together.

A fused graph is therefore still a graph, and the interpreter can run it.
"""

from __future__ import annotations

from typing import Any, NoReturn

from refcomp.ir.errors import GraphError
from refcomp.ir.graph import Graph, Node
from refcomp.ir.op import Op, lookup, register, require
from refcomp.ir.types import TensorType


def _kernel_type(*operands: TensorType, body: Graph, reason: str) -> TensorType:
    """`reason` says why the kernel ends where it does."""
    require(isinstance(body, Graph) and len(body.outputs) == 1, "the body must have one output")
    require([v.type for v in body.inputs] == list(operands), "the body takes other operands")
    return body.outputs[0].type


def _meaning(*operands: Any, **attrs: Any) -> NoReturn:
    raise GraphError("a kernel means what its body means: run it with rc.interpret")


def _work(node: Node) -> int:
    return sum(lookup(inner.op).work(inner) for inner in node.attrs["body"].nodes)


register(Op("kernel", "kernel", _kernel_type, _meaning, work=_work))
