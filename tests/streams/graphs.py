"""Graphs for the stream tests."""

import random

import refcomp as rc


def build(operands, sizes=None):
    """A graph from {name: its one or two operands}. The input is x."""
    sizes = sizes or {}
    b = rc.Builder()
    values = {"x": b.input("x", (1,), "float32")}
    values |= {name: b.input(name, (size,), "float32") for name, size in sizes.items()}
    for name, used in operands.items():
        values[name] = b.op("add", values[used[0]], values[used[-1]], name=name)
    return b.build(values[name] if operands else values["x"])


def diamond():
    return build({"a": "x", "b": "a", "c": "a", "d": "bc"})


def random_graph(seed):
    rng = random.Random(seed)
    operands = {}
    for i in range(rng.randint(1, 40)):
        operands[f"n{i}"] = rng.choices(["x", *operands][-rng.choice([2, 5, 50]) :], k=2)
    return build(operands), {name: float(rng.choice([0, 1, 1, 2, 9])) for name in operands}
