"""Lab 3: dead code and common subexpressions. The task is in README.md."""

from dataclasses import replace

import refcomp as rc


def remove_dead(graph):
    """The graph without the nodes that no output depends on."""
    live, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if node.result in live:
            live.update(node.operands)
            kept.append(node)
    return replace(graph, nodes=kept[::-1])


def merge(graph, commutative):
    seen = {}

    def identity(value):
        return value if value.data is None else (value.type, value.data.tobytes())

    def rule(builder, node):
        collect = frozenset if node.op in commutative else tuple
        key = node.op, tuple(sorted(node.attrs.items())), collect(map(identity, node.operands))
        return seen.setdefault(key, node.result)

    return rc.rewrite(graph, rule)


def merge_common(graph):
    """The graph with each expression computed once."""
    return merge(graph, ())


def merge_commuted(graph):
    """Like `merge_common`, but `a + b` also merges with `b + a`, and `a * b` with `b * a`."""
    return merge(graph, ("add", "multiply"))
