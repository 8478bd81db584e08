"""Lab 4: folding and rewrites that floats allow. The task is in README.md."""

import numpy as np

import refcomp as rc
from refcomp.interpreter import evaluate


def fold(graph):
    """The graph with everything that depends on no input computed now."""

    def rule(builder, node):
        if all(value.data is not None for value in node.operands):
            return builder.constant(evaluate(node, [value.data for value in node.operands]))
        return None

    return rc.rewrite(graph, rule)


def number(value):
    return value.data.item() if value.data is not None and value.shape == () else None


def drop_identities(graph):
    """The graph without the arithmetic that changes no float."""
    neutral = {"add": -0.0, "subtract": 0.0, "multiply": 1.0, "divide": 1.0}

    def rule(builder, node):
        if node.op not in neutral:
            return None
        pairs = [node.operands]
        if node.op in ("add", "multiply"):
            pairs.append(node.operands[::-1])
        for x, other in pairs:
            if repr(number(other)) == repr(neutral[node.op]):  # == would confuse the zeros
                return x
        return None

    return rc.rewrite(graph, rule)


def integer_algebra(graph):
    """The graph with the rules applied that hold for integers alone."""

    def rule(builder, node):
        if node.result.dtype.kind not in "iu" or len(node.operands) != 2:
            return None
        x, y = node.operands
        n = number(y)
        if (node.op == "multiply" and 0 in (number(x), n)) or (node.op == "subtract" and x is y):
            return builder.constant(np.zeros(node.result.shape, node.result.dtype))
        if n is not None and n > 0 and n & (n - 1) == 0:
            if node.op == "floor_divide":
                return builder.right_shift(x, n.bit_length() - 1)
            if node.op == "remainder":
                return builder.bitwise_and(x, n - 1)
        return None

    return rc.rewrite(graph, rule)
