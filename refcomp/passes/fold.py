"""Constant folding: what depends on no input is computed now, by the interpreter.

Folding trades memory for time, and a few nodes can describe more than any machine holds: each
`c = concatenate([c, c])` doubles. So the pass has a budget, and what is over it stays a node.
"""

from refcomp.interpreter import evaluate
from refcomp.ir import Builder, Graph, Node, Value, rewrite
from refcomp.ir.bodies import enters_bodies, is_control
from refcomp.ir.limits import largest_array
from refcomp.ops.elementwise import STORED

MOST_GROWTH = 1024  # elements; a large broadcast is cheaper to redo than to store and load
MOST_COPIES = 8  # of the graph's constants, in all the results together
SPARE_ELEMENTS = 1 << 22  # on top of those


@enters_bodies
def fold_constants(graph: Graph) -> Graph:
    budget = MOST_COPIES * sum(value.size for value in graph.constants) + SPARE_ELEMENTS

    def fold(builder: Builder, node: Node) -> Value | None:
        nonlocal budget
        known = [operand.data for operand in node.operands if operand.data is not None]
        if len(known) < len(node.operands) or node.op in STORED:
            return None
        if is_control(node):  # a loop may be long, or endless
            return None
        if node.result.size > sum(array.size for array in known) + MOST_GROWTH:
            return None
        if largest_array(node) > budget:
            return None
        budget -= node.result.size
        return builder.constant(evaluate(node, known))

    return rewrite(graph, fold)
