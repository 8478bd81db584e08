"""A random graph in the making, with every value's data, and the ways to draw a new operand."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.difftest.arrays import edges, ordinary, with_edges
from refcomp.difftest.judging.verdict import live_part
from refcomp.interpreter import evaluate
from refcomp.ir import OPS, Builder, Graph, Value, lookup
from refcomp.ir.errors import GraphError
from refcomp.ir.types import Array, DType, Shape, inverse, kind

EXTENTS = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 33, 37, 64, 67)
LONG_EXTENTS = (49, 64, 100, 129, 257, 300, 530, 1031, 4099, 40_001)
NUMBERS = (0, 0, -0.0, 1, 1, -1, 2, 2, 3, 0.5, 4, 0.1, -2, 7)  # what a rewrite rule looks for
POSITIVE = ("sqrt", "log", "log2", "log10", "log1p", "power", "arccosh")
LEAST_AXES = {"matmul": 2, "batch_norm": 2, "conv": 3, "max_pool": 3, "sum_pool": 3}
LEAST_AXES |= dict.fromkeys(["argmax", "argmin", "cumsum", "cumprod", "softmax", "log_softmax"], 1)
LEAST_AXES |= dict.fromkeys(["take", "take_along_axis", "concatenate", "layer_norm"], 1)
LEAST_AXES |= {"array.scatter": 1, "array.argsort": 1}


class Draft:
    def __init__(self, rng: random.Random, ops: list[str], dtypes: list[DType]) -> None:
        self.rng, self.ops, self.dtypes = rng, ops, dtypes
        self.numbers = np.random.default_rng(rng.getrandbits(64))
        self.builder = Builder("fuzzed")
        self.data: dict[Value, Array] = {}
        self.made: list[Value] = []
        self.pool: list[Value] = []
        self.twins: list[Value] = []
        self.room = rng.choices([600, 6000, 100_000], [76, 14, 10])[0]  # elements in one value
        self.edge_share = rng.choice([0, 0, 0.01, 0.05, 0.3])
        self.empty = rng.random() < 0.05
        self.favourite_numbers: Sequence[float] = NUMBERS
        self.depth = 0  # of a body: how many loops and branches lie around it

    def add(self, op: str, *operands: Value, **attrs: Any) -> Value:
        value = self.builder.op(op, *operands, origins=(), **attrs)
        node = self.builder.producer(value)
        assert node is not None
        if value.size > 3 * self.room or lookup(op).work(node) > 400 * self.room:
            raise TooLarge
        self.data[value] = evaluate(node, [self.data[operand] for operand in operands])
        return value

    def keep(self, value: Value, operands: Sequence[Value] = ()) -> Value:
        """Make a node's result part of the graph, and offer it and its operands to later nodes."""
        self.made.append(value)
        self.pool += [v for v in (*operands, value) if v.data is None and v not in self.pool]
        return value

    def graph(self, outputs: Sequence[Value]) -> Graph:
        """The nodes and the inputs that these outputs need."""
        names = [f"out{n}" for n in range(len(outputs))]
        graph = live_part(self.builder.build(*outputs, names=names))
        inputs = tuple(v for v in graph.inputs if graph.users[v] or v in outputs)
        return replace(graph, inputs=inputs, orders={v.name: graph.order(v) for v in inputs})

    def operand(self, op: str) -> Value:
        """Usually the latest value, so that the graph is deep."""
        rng, kinds, least = self.rng, OPS[op].kinds, LEAST_AXES.get(op, 0)
        fitting = [v for v in self.pool if kind(v.dtype) in kinds and v.ndim >= least]
        if fitting and rng.random() < 0.95:
            x = fitting[-1] if rng.random() < 0.7 else rng.choice(fitting)
            unsigned = op in POSITIVE and "absolute" in self.ops and rng.random() < 0.6
            return self.add("absolute", x) if unsigned else x
        if self.pool and least < 3 and rng.random() < 0.7:
            raise GraphError("no value fits")  # another op will, and keeps the graph in one piece
        shape = self.shape(max(least, rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4, 5])))
        inside = np.tanh if op in ("arcsin", "arccos", "arctanh") else None
        return self.fresh(shape, self.dtype(kinds), 0.04, abs if op in POSITIVE else inside)

    def dtype(self, kinds: str = "biuf") -> DType:
        allowed = [dtype for dtype in self.dtypes if kind(dtype) in kinds]
        if not allowed:
            raise GraphError("no dtype fits")
        weights = [{"float32": 12, "float64": 3, "int32": 2}.get(d.name, 1) for d in allowed]
        return self.rng.choices(allowed, weights)[0]

    def extent(self, most: float) -> int:
        if self.empty and self.rng.random() < 0.3:
            return 0
        long = self.room > 600 and self.rng.random() < 0.6
        fitting = [n for n in (LONG_EXTENTS if long else EXTENTS) if n <= most]
        return self.rng.choice(fitting or [n for n in EXTENTS if n <= max(most, 1)])

    def shape(self, ndim: int) -> Shape:
        shape: list[int] = []
        for left in reversed(range(ndim)):
            shape.append(self.extent(self.room / max(math.prod(shape), 1) / 2.5**left))
        return tuple(self.rng.sample(shape, ndim))

    def order(self, ndim: int) -> tuple[int, ...]:
        return tuple(self.rng.sample(range(ndim), ndim))

    def fresh(
        self, shape: Sequence[int], dtype: DType, constant: float, change: Any = None
    ) -> Value:
        """A new input, or by this chance a constant."""
        if math.prod(shape) > 3 * self.room:
            raise TooLarge
        array = ordinary(self.numbers, tuple(shape), dtype)
        array = np.asarray(change(array), dtype) if change else array
        share = self.edge_share * (1 if array.size > 20 else 2)
        return self.given(with_edges(self.numbers, array, share), constant)

    def given(self, array: Array, constant: float) -> Value:
        if self.rng.random() < constant:
            value = self.builder.constant(array)
        else:
            order = self.order(array.ndim) if self.rng.random() < 0.25 else tuple(range(array.ndim))
            value = self.builder.input("x", array.shape, array.dtype, order)
            array = array.transpose(order).copy().transpose(inverse(order))
        self.data[value] = array
        return value

    def number(self, dtype: DType) -> Value:
        choices = edges(dtype) if self.rng.random() < 0.15 else np.array(self.favourite_numbers)
        chosen = choices[self.rng.randrange(len(choices))]
        return self.given(np.array(abs(chosen) if dtype.kind == "u" else chosen).astype(dtype), 0.9)

    def beside(self, x: Value, dtype: DType) -> Value:
        """A value that broadcasts with `x`."""
        rng = self.rng
        fitting = [v for v in (x, *self.pool) if v.dtype == dtype and _broadcasts(v.shape, x.shape)]
        if fitting and rng.random() < (0.45 if len(set(fitting)) > 1 else 0.12):
            return rng.choice(fitting)
        if rng.random() < 0.45:
            return self.number(dtype)
        shape = x.shape
        if rng.random() < 0.5:
            shape = tuple(rng.choice([n, n, 1]) if n != 1 else self.extent(5) for n in shape)
            shape = shape[rng.randint(0, max(x.ndim - 1, 0)) :]
        return self.fresh(shape, dtype, 0.3)

    def axes(self, x: Value) -> tuple[int, ...]:
        count = self.rng.choice([1, 1, 1, self.rng.randint(0, x.ndim)])
        return tuple(self.rng.sample(range(x.ndim), min(count, x.ndim)))


class TooLarge(Exception):
    pass


def _broadcasts(a: Shape, b: Shape) -> bool:
    return all(m == n or 1 in (m, n) for m, n in zip(a[::-1], b[::-1], strict=False))
