"""Seeded random graphs that are dense in updates, views and loops over a few arrays of one type."""

import random

import numpy as np

import refcomp as rc

SIDE = 6
SHAPE = (SIDE, SIDE)


def window(rng, shape=None):
    """The attributes of a slice, of this shape if one is given."""
    shape = shape or [rng.choice([1, 2, 3, SIDE]) for _ in SHAPE]
    steps = [rng.choice([1, 1, -1, 2] if n <= 3 else [1, 1, -1]) for n in shape]
    spans = [(n - 1) * abs(step) for n, step in zip(shape, steps, strict=True)]
    starts = [
        rng.randrange(SIDE - span) + (span if step < 0 else 0)
        for span, step in zip(spans, steps, strict=True)
    ]
    return {"start": starts, "step": steps}, shape


def grow(rng, b, values, ids, depth):
    """Add a value of the common type, most often an update of a recent one."""
    x, y = rng.choice(values[-3:]), rng.choice(values)
    match rng.choice(["slice"] * 4 + ["scatter"] * 2 + ["add", "add", "turn", "sum", "loop"]):
        case "slice":
            place, shape = window(rng)
            source = place if rng.random() < 0.4 else window(rng, shape)[0]
            new = b.slice(rng.choice([x, y]), shape=shape, **source)
            return [b.op("array.update_slice", x, b.add(new, 1), **place)]
        case "scatter":
            new = b.take(rng.choice([x, y]), ids, axis=0)
            attrs = {"along": [rng.randrange(2)], "start": [0], "step": [1]}
            combine = rng.choice([None, "add", "maximum"])
            return [b.op("array.scatter", x, new, ids, combine=combine, **attrs)]
        case "add":
            return [b.add(x, y)]
        case "turn":
            return [b.transpose(x, perm=(1, 0))]
        case "loop" if depth:
            carries = rng.choices(values, k=2)
            body = random_graph(rng, outputs=2, depth=depth - 1)
            counts = {"carries": 2, "scanned": 0, "length": rng.randrange(4)}
            loop = b.op("control.scan", *carries, y, ids, body=body, **counts)
            return [b.op("control.project", loop, index=n) for n in range(2)]
    return [b.subtract(x, b.sum(y, axes=rng.randrange(2), keepdims=True))]


def random_graph(rng, outputs, depth):
    b = rc.Builder()
    orders = [rng.choice([(0, 1), (0, 1), (1, 0)]) for _ in range(3)]
    values = [
        b.input(name, SHAPE, "int64", order) for name, order in zip("abc", orders, strict=True)
    ]
    ids = b.input("ids", (4,), "int32")
    if rng.random() < 0.3:
        values.append(b.constant(np.arange(SIDE * SIDE).reshape(SHAPE)))
    for _ in range(rng.randint(1, 6)):
        values += grow(rng, b, values, ids, depth)
    chosen = [values[-1], *rng.choices(values, k=outputs - 1)]
    rng.shuffle(chosen)
    return b.build(*chosen, names=[f"out{n}" for n in range(outputs)])


def random_case(seed, depth):
    """A graph, its inputs, and which of its outputs are written into which inputs."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    graph = random_graph(rng, outputs=3, depth=depth)
    inputs = [np.array(numbers.integers(-99, 99, SHAPE), order=rng.choice("CCF")) for _ in range(3)]
    inputs.append(numbers.integers(-SIDE, SIDE, 4).astype("int32"))
    written = rng.sample("abc", rng.randrange(4))
    return graph, inputs, dict(zip(graph.output_names, written, strict=False))
