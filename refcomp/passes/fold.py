"""Constant folding: what depends on no input is computed now, by the interpreter."""

from refcomp.interpreter import evaluate
from refcomp.ir import Builder, Graph, Node, Value, rewrite
from refcomp.ops.elementwise import STORED

MOST_GROWTH = 1024  # elements; a large broadcast is cheaper to redo than to store and load


def fold_constants(graph: Graph) -> Graph:
    def fold(builder: Builder, node: Node) -> Value | None:
        known = [operand.data for operand in node.operands if operand.data is not None]
        if len(known) < len(node.operands) or node.op in STORED:
            return None
        if node.result.size > sum(array.size for array in known) + MOST_GROWTH:
            return None
        return builder.constant(evaluate(node, known))

    return rewrite(graph, fold)
