"""Shrinking: try simpler cases, and keep each one that still fails, until none does.

The shrinker knows nothing of why a case fails. It can cut a graph anywhere because the interpreter
supplies the value at the cut, which becomes an input.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.difftest.generating.case import Case
from refcomp.difftest.judging.bounds import identical
from refcomp.difftest.judging.trips import Walk, trips_allowed
from refcomp.difftest.judging.verdict import Run, live_part
from refcomp.interpreter import run
from refcomp.ir import Builder, Graph, Node, Value, lookup
from refcomp.ir.bodies import bodies_of
from refcomp.ir.errors import RefcompError
from refcomp.ir.types import Array, Shape, is_float
from refcomp.ops.control import SCAN


def shrink(case: Case, fails: Callable[[Case], bool], most_tries: int = 300) -> Case:
    """The simplest case that was found for which `fails` is true. It sees only valid cases."""
    tried: set[object] = set()
    most_trips = trips_allowed(Run.of(case.graph, case.inputs).trips)

    def still_fails(candidate: Case) -> bool:
        data = tuple(x.tobytes() for x in candidate.inputs)
        key = hash((str(candidate.graph), repr(candidate.settings), data))
        if key in tried or len(tried) >= most_tries:
            return False
        tried.add(key)
        try:
            run(candidate.graph, candidate.inputs, Walk(most_trips=most_trips))
        except RefcompError:
            return False
        return fails(candidate)

    while True:
        before = case
        for simpler in (fewer_nodes, fewer_loops, plainer_settings, smaller_shapes, plainer_inputs):
            while found := next(filter(still_fails, simpler(case)), None):
                case = found
        if case is before:
            return case


def fewer_nodes(case: Case) -> Iterator[Case]:
    """Stop at a node, drop an output, start from a node, or skip one."""
    graph, values = case.graph, Run.of(case.graph, case.inputs).values
    for node in graph.nodes:
        if graph.outputs != (node.result,) and not bodies_of(node):
            yield _pruned(case, replace(graph, outputs=(node.result,), output_names=()), values)
    for n in range(len(graph.outputs) if len(graph.outputs) > 1 else 0):
        outputs = graph.outputs[:n] + graph.outputs[n + 1 :]
        yield _pruned(case, replace(graph, outputs=outputs, output_names=()), values)
    for node in reversed(graph.nodes if len(graph.nodes) > 1 else ()):
        others = tuple(other for other in graph.nodes if other is not node)
        if node.result not in graph.outputs and not bodies_of(node):
            yield _pruned(
                case, replace(graph, inputs=(*graph.inputs, node.result), nodes=others), values
            )
        for shorter in _skipping(graph, node, node.operands):
            yield _pruned(case, shorter, values)


def fewer_loops(case: Case) -> Iterator[Case]:
    """One trip of a body in place of the whole graph, or a simpler loop or branch."""
    graph, values = case.graph, Run.of(case.graph, case.inputs).values
    for node in filter(bodies_of, graph.nodes):
        trips: list[Case] = []

        def keep(body: Graph, inputs: Sequence[Array], trip: int, trips: Any = trips) -> None:
            if trip < 3 and body.outputs:
                given = {x.name: array for x, array in zip(body.inputs, inputs, strict=True)}
                trips.append(_pruned(case, replace(body, output_names=()), given))

        operands = [values[x.name] if x.data is None else x.data for x in node.operands]
        Walk().enter(node, operands, keep)
        yield from trips
    for simpler in _simpler_bodies(graph):
        yield _pruned(case, simpler, values)


def _simpler_bodies(graph: Graph) -> Iterator[Graph]:
    """Each differs in one body, where a node has given way to an earlier value of its type."""
    for position, node in enumerate(graph.nodes):
        for key, body in bodies_of(node).items():
            shorter = (
                simpler
                for inner in reversed(body.nodes)
                for simpler in _skipping(body, inner, [*inner.operands, *body.inputs])
            )
            for simpler in map(live_part, itertools.chain(shorter, _simpler_bodies(body))):
                changed = _without_unread(replace(node, attrs={**node.attrs, key: simpler}))
                nodes = (*graph.nodes[:position], changed, *graph.nodes[position + 1 :])
                yield replace(graph, nodes=nodes)


def _without_unread(node: Node) -> Node:
    """Without the captures that no body reads."""
    bodies = bodies_of(node)
    first = next(iter(bodies.values()))
    skipped = len(node.operands) - len(first.inputs)  # a branch's predicate
    fixed = 0 if skipped else len(first.outputs)
    if node.op == SCAN:
        fixed = node.attrs["carries"] + node.attrs["scanned"]
    kept = [
        n
        for n in range(len(first.inputs))
        if n < fixed
        or any(b.users[b.inputs[n]] or b.inputs[n] in b.outputs for b in bodies.values())
    ]
    bodies = {key: replace(b, inputs=tuple(b.inputs[n] for n in kept)) for key, b in bodies.items()}
    operands = (*node.operands[:skipped], *(node.operands[skipped + n] for n in kept))
    return replace(node, operands=operands, attrs={**node.attrs, **bodies})


def _skipping(graph: Graph, node: Node, candidates: Sequence[Value]) -> Iterator[Graph]:
    """The graph with each candidate of the right type in place of the node."""
    others = [other for other in graph.nodes if other is not node]
    for value in dict.fromkeys(x for x in candidates if x.type == node.result.type):
        swap = {node.result: value}
        nodes = tuple(replace(n, operands=_swapped(n.operands, swap)) for n in others)
        yield replace(graph, nodes=nodes, outputs=_swapped(graph.outputs, swap))


def plainer_settings(case: Case) -> Iterator[Case]:
    settings = case.settings
    if settings:
        yield replace(case, settings={})
    for dropped in settings:
        yield replace(case, settings={key: x for key, x in settings.items() if key != dropped})
    steps = settings.get("steps", [])
    for n in reversed(range(len(steps))):
        yield replace(case, settings={**settings, "steps": steps[:n] + steps[n + 1 :]})
    if case.graph.orders:
        yield replace(case, graph=replace(case.graph, orders={}))


def smaller_shapes(case: Case) -> Iterator[Case]:
    """Cut every axis of one length at once, so that axes that must match still do."""
    given = (*case.graph.inputs, *case.graph.constants)
    for old in sorted({n for value in given for n in value.shape if n > 1}, reverse=True):
        half = old // 2
        for kept in (
            range(1),
            range(old - 1, old),
            range(half),
            range(half, old),
            range(old * 3 // 4),
        ):
            with suppress(RefcompError):  # a shape rule may refuse
                yield _cut(case, old, kept)


def plainer_inputs(case: Case) -> Iterator[Case]:
    """Ones where the values do not matter, and whole numbers where their digits do not."""
    for n, x in enumerate(case.inputs):
        floats = is_float(x.dtype)
        for plain in [np.ones_like(x), *([np.rint(x)] if floats else [])]:
            if not identical(x, np.asarray(plain)):
                yield replace(
                    case, inputs=[*case.inputs[:n], np.asarray(plain), *case.inputs[n + 1 :]]
                )


def _swapped(values: Sequence[Value], swap: Mapping[Value, Value]) -> tuple[Value, ...]:
    return tuple(swap.get(value, value) for value in values)


def _pruned(case: Case, graph: Graph, values: Mapping[str, Array]) -> Case:
    graph = live_part(graph)
    inputs = tuple(v for v in graph.inputs if graph.users[v] or v in graph.outputs)
    graph = replace(graph, inputs=inputs, orders={v.name: graph.order(v) for v in inputs})
    return Case(graph, [np.array(values[value.name]) for value in inputs], case.settings)


def _cut(case: Case, old: int, kept: range) -> Case:
    def cut(x: Array) -> Array:
        part = slice(kept.start, kept.stop)
        return np.array(x[tuple(part if n == old else slice(None) for n in x.shape)])

    def resized(shape: Shape) -> list[int]:
        return [len(kept) if n == old else n for n in shape]

    def cut_graph(graph: Graph) -> Graph:
        builder = Builder(graph.name)
        new = {c: builder.constant(cut(np.asarray(c.data)), c.name) for c in graph.constants}
        for x in graph.inputs:
            new[x] = builder.input(x.name, resized(x.shape), x.dtype, graph.order(x))
        for node in graph.nodes:
            operands, attrs = _swapped(node.operands, new), dict(node.attrs)
            if node.op == "slice":
                spans = zip(
                    operands[0].shape, attrs["start"], attrs["step"], attrs["shape"], strict=True
                )
                ranges = [
                    range(n)[min(start, n - 1) :: step][:count] for n, start, step, count in spans
                ]
                attrs.update(start=[r.start if r else 0 for r in ranges], shape=[*map(len, ranges)])
            elif node.op in ("reshape", "broadcast"):
                attrs["shape"] = resized(attrs["shape"])
            elif lookup(node.op).family == "update":
                attrs["start"] = _starts_that_fit(operands, attrs)
            elif node.op == SCAN:
                (attrs["length"],) = resized((attrs["length"],))
            attrs.update({key: cut_graph(body) for key, body in bodies_of(node).items()})
            new[node.result] = builder.op(
                node.op, *operands, name=node.name, origins=node.origins, **attrs
            )
        return builder.build(*_swapped(graph.outputs, new), names=graph.output_names)

    return Case(cut_graph(case.graph), [cut(x) for x in case.inputs], case.settings)


def _starts_that_fit(operands: Sequence[Value], attrs: Mapping[str, Any]) -> list[int]:
    """An update's window moves back, to end within a destination that has become smaller."""
    along = attrs.get("along", ())
    extents = [n for axis, n in enumerate(operands[0].shape) if axis not in along]
    window = operands[1].shape[bool(along) :]
    spans = zip(extents, window, attrs["start"], attrs["step"], strict=True)
    return [max(min(start, n - 1 - max((m - 1) * step, 0)), 0) for n, m, start, step in spans]
