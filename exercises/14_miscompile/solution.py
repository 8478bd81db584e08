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
    if got.shape != want.shape or got.dtype != want.dtype:
        return False
    same = (got == want) & (np.signbit(got) == np.signbit(want))
    return bool(np.all(same | (np.isnan(got) & np.isnan(want))))


def generate(rng):
    """A random graph, and a list of arrays for its inputs."""
    b = rc.Builder()
    values = [b.input(name, (16,), "float32") for name in "xy"]
    for _ in range(6):
        left, right = (values[n] for n in rng.integers(len(values), size=2))
        if rng.random() < 0.4:
            right = float(rng.choice([0.0, -0.0, 1.0, 3.0]))
        values.append(b.op(str(rng.choice(["add", "subtract", "multiply", "divide"])), left, right))
    numbers = [0.0, -0.0, np.inf, -np.inf, np.nan, *rng.normal(size=11)]
    return b.build(*values[2:]), [rng.permutation(numbers).astype("float32") for _ in "xy"]


def shrink(graph, fails):
    """A small graph for which `fails` is still true."""
    while True:
        smaller = [only(graph, node.result) for node in graph.nodes]
        for node in graph.nodes:
            smaller += [bypass(graph, node, v) for v in node.operands if v.data is None]
        smaller = [other for other in smaller if len(other.nodes) < len(graph.nodes)]
        found = next(filter(fails, sorted(smaller, key=lambda other: len(other.nodes))), None)
        if found is None:
            return graph
        graph = found


def bisect(count, fails):
    """The least n from 1 to `count` for which `fails(n)` is true."""
    good, bad = 0, count
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if fails(middle) else (middle, bad)
    return bad
