"""Lab 14: hunting and shrinking a miscompile. The task is in README.md."""

from dataclasses import replace

import numpy as np

import refcomp as rc
from refcomp.passes import eliminate_dead_code


def only(graph, value):
    """Given: the part of the graph that computes `value`."""
    return eliminate_dead_code(replace(graph, outputs=(value,), output_names=()))


def bypass(graph, node, operand):
    """Given: the graph without `node`, whose readers read `operand` in its place."""
    skipped = rc.rewrite(graph, lambda _, other: operand if other.result is node.result else None)
    return eliminate_dead_code(skipped)


def agree(got, want):
    """Whether two arrays are exactly alike."""
    raise NotImplementedError


def generate(rng):
    """A random graph, and a list of arrays for its inputs."""
    raise NotImplementedError


def shrink(graph, fails):
    """A small graph for which `fails` is still true."""
    raise NotImplementedError


def bisect(count, fails):
    """The least n from 1 to `count` for which `fails(n)` is true."""
    raise NotImplementedError


if __name__ == "__main__":  # a demonstration for when the lab is done; it is not graded

    def careless(graph):
        """A pass that believes that x / x is 1."""

        def rule(b, node):
            if node.op == "divide" and node.operands[0] is node.operands[1]:
                return b.constant(np.ones(node.result.shape, node.result.dtype))

        return rc.rewrite(graph, rule)

    def fails(graph):
        before, after = (rc.interpreter.run(g, inputs) for g in (graph, careless(graph)))
        return not all(map(agree, after, before))

    rng = np.random.default_rng(0)
    for _ in range(300):
        graph, inputs = generate(rng)
        if fails(graph):
            small = shrink(graph, fails)
            print(graph, "shrinks to", small, rc.check(small, *inputs, passes=[careless]), sep="\n")
            break
    else:
        print("Your graphs never exposed the fault.")
