"""Variants of a case: with dynamic axes, or with an index out of range."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.difftest.generating.case import Case
from refcomp.difftest.judging.bounds import identical
from refcomp.difftest.judging.trips import Endless, Walk
from refcomp.interpreter import run
from refcomp.ir import Builder, Graph, Value
from refcomp.ir.bodies import bodies_of
from refcomp.ir.errors import OutOfRange, RefcompError
from refcomp.ir.lengths import require_solvable
from refcomp.ir.sizes import Dim
from refcomp.ir.types import Array

MOST_TRIPS = 1000


def with_dynamic_axes(case: Case, seed: int) -> tuple[Case, list[list[Array]]]:
    """Axes of equal length become one dimension, where the ops allow it. There may be two.

    It also returns inputs of some shorter lengths. One program must take them all.
    """
    rng, dims, found = random.Random(seed), dict[int, Dim](), case
    extents = sorted({n for x in case.graph.inputs for n in x.shape if n > 1})
    for extent in rng.sample(extents, len(extents))[: rng.choice([2, 3])]:
        dim = Dim("nm"[len(dims)], max=extent + rng.choice([0, 1, 7, extent, 64]))
        with suppress(RefcompError):  # a shape rule may refuse
            graph, more = _resized(case.graph, dims | {extent: dim})
            require_solvable(graph)
            found, dims[extent] = Case(graph, [*case.inputs, *more], case.settings), dim
        if len(dims) == 2 or (dims and rng.random() < 0.5):
            break
    shorter = []
    for _ in range(2 if dims else 0):
        lengths = {n: rng.choice([0, 1, n - 1, rng.randrange(n), rng.randrange(n)]) for n in dims}
        inputs = [np.array(x[tuple(slice(lengths.get(n)) for n in x.shape)]) for x in found.inputs]
        if _results(found.graph, inputs) is not None:
            shorter.append(inputs)
    return found, shorter


def _resized(
    graph: Graph, dims: dict[int, Dim], is_body: bool = False
) -> tuple[Graph, list[Array]]:
    """A constant cannot be dynamic, so one with such an axis becomes an input, with its array."""

    def resized(shape: Sequence[int]) -> list[Any]:
        return [dims.get(n, n) for n in shape]

    builder = Builder(graph.name)
    lifted = [c for c in graph.constants if dims.keys() & set(c.shape) and not is_body]
    new = {
        x: builder.input(x.name, resized(x.shape), x.dtype, graph.order(x))
        for x in (*graph.inputs, *lifted)
    }
    for node in graph.nodes:
        attrs = {
            **node.attrs,
            **{k: _resized(x, dims, True)[0] for k, x in bodies_of(node).items()},
        }
        if node.op == "slice":
            whole = zip(node.operands[0].shape, attrs["shape"], attrs["step"], strict=True)
            attrs["shape"] = [
                dims[n] - (n - m) if n in dims and step == 1 else m for n, m, step in whole
            ]
        elif "shape" in attrs:
            attrs["shape"] = resized(attrs["shape"])
        operands = [new.get(x) or builder.constant(np.asarray(x.data)) for x in node.operands]
        new[node.result] = builder.op(node.op, *operands, name=node.name, origins=(), **attrs)
    outputs = [new.get(x) or builder.constant(np.asarray(x.data)) for x in graph.outputs]
    return builder.build(*outputs, names=graph.output_names), [np.asarray(c.data) for c in lifted]


def with_bad_index(case: Case, seed: int) -> Case | None:
    """One integer changed, so that the interpreter raises `OutOfRange`, and so must the JIT.

    The JIT need not compute an element that no result depends on. So the results must depend on
    this integer, and only through the node that raises.
    """
    rng, graph = random.Random(seed), case.graph
    for value, at in _integers(case, rng):
        (node,), info = graph.users[value], np.iinfo(value.dtype)
        extent = rng.choice([n for x in node.operands[:1] for n in x.shape] or [9])
        wrong = rng.choice([extent, extent, -extent - 1, info.max, info.min, 2**32 + 1, -1])
        if not info.min <= wrong <= info.max:
            continue
        bad, *good = (_with_element(case, value, at, n) for n in (wrong, 0, 1))
        try:
            run(bad.graph, bad.inputs, Walk(most_trips=MOST_TRIPS))
        except OutOfRange:
            first, second = (_results(x.graph, x.inputs) for x in good)
            if first and second and not all(map(identical, first, second)):
                return bad
        except Endless:
            continue
    return None


def _integers(case: Case, rng: random.Random) -> Iterator[tuple[Value, int]]:
    graph = case.graph
    for value in (*graph.inputs, *graph.constants):
        if value.dtype.kind in "iu" and value.size and value not in graph.outputs:
            match graph.users[value]:
                case [node] if node.operands.count(value) == 1 and node.operands[0] is not value:
                    yield from ((value, rng.randrange(value.size)) for _ in range(2))


def _with_element(case: Case, value: Value, at: int, number: int) -> Case:
    graph, inputs = case.graph, list(case.inputs)
    array = np.array(value.data if value.data is not None else inputs[graph.inputs.index(value)])
    array.flat[at] = number
    if value.data is None:
        inputs[graph.inputs.index(value)] = array
        return replace(case, inputs=inputs)
    new = Value(value.name, value.type, array)
    nodes = [
        replace(node, operands=tuple(new if x is value else x for x in node.operands))
        for node in graph.nodes
    ]
    return replace(case, graph=replace(graph, nodes=tuple(nodes)))


def _results(graph: Graph, inputs: Sequence[Array]) -> list[Array] | None:
    try:
        return run(graph, inputs, Walk(most_trips=MOST_TRIPS))
    except (RefcompError, Endless):
        return None
