"""The graph IR: types, values, nodes, graphs, and the tools that build and check them."""

from refcomp.ir.builder import Builder, rewrite
from refcomp.ir.graph import Graph, Node, Value
from refcomp.ir.op import OPS, Op, lookup
from refcomp.ir.sizes import Dim
from refcomp.ir.types import TensorType
from refcomp.ir.verifier import verify

__all__ = [
    "OPS",
    "Builder",
    "Dim",
    "Graph",
    "Node",
    "Op",
    "TensorType",
    "Value",
    "lookup",
    "rewrite",
    "verify",
]
