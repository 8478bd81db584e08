"""Dead-code elimination: drop what no output depends on.

Nodes are in dependency order, so one backward sweep finds everything that is live.
"""

from dataclasses import replace

from refcomp.ir import Graph
from refcomp.ir.bodies import enters_bodies


@enters_bodies
def eliminate_dead_code(graph: Graph) -> Graph:
    live = set(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if node.result in live:
            live.update(node.operands)
            kept.append(node)
    return replace(graph, nodes=tuple(reversed(kept)))
