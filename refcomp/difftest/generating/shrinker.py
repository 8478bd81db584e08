"""Shrinking: try simpler cases, and keep each one that still fails, until none does.

The shrinker knows nothing of why a case fails. It can cut a graph anywhere because the interpreter
supplies the value at the cut, which becomes an input.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from refcomp.difftest.generating.case import Case
from refcomp.difftest.judging.bounds import identical
from refcomp.difftest.judging.verdict import Run, live_part
from refcomp.interpreter import run
from refcomp.ir import Builder, Graph, Value
from refcomp.ir.errors import RefcompError
from refcomp.ir.types import Array


def shrink(case: Case, fails: Callable[[Case], bool], most_tries: int = 300) -> Case:
    """The simplest case that was found for which `fails` is true. It sees only valid cases."""
    tried: set[object] = set()

    def still_fails(candidate: Case) -> bool:
        data = tuple(x.tobytes() for x in candidate.inputs)
        key = hash((str(candidate.graph), repr(candidate.settings), data))
        if key in tried or len(tried) >= most_tries:
            return False
        tried.add(key)
        try:
            run(candidate.graph, candidate.inputs)
        except RefcompError:
            return False
        return fails(candidate)

    while True:
        before = case
        for simpler in (fewer_nodes, plainer_settings, smaller_shapes, plainer_inputs):
            while found := next(filter(still_fails, simpler(case)), None):
                case = found
        if case is before:
            return case


def fewer_nodes(case: Case) -> Iterator[Case]:
    """Stop at a node, drop an output, start from a node, or skip one."""
    graph, values = case.graph, Run.of(case.graph, case.inputs).values
    for node in graph.nodes:
        if graph.outputs != (node.result,):
            yield _pruned(case, replace(graph, outputs=(node.result,), output_names=()), values)
    for n in range(len(graph.outputs) if len(graph.outputs) > 1 else 0):
        outputs = graph.outputs[:n] + graph.outputs[n + 1 :]
        yield _pruned(case, replace(graph, outputs=outputs, output_names=()), values)
    for node in reversed(graph.nodes if len(graph.nodes) > 1 else ()):
        others = tuple(other for other in graph.nodes if other is not node)
        if node.result not in graph.outputs:
            yield _pruned(
                case, replace(graph, inputs=(*graph.inputs, node.result), nodes=others), values
            )
        for operand in (x for x in node.operands if x.type == node.result.type):
            swap = {node.result: operand}
            nodes = tuple(replace(n, operands=_swapped(n.operands, swap)) for n in others)
            outputs = _swapped(graph.outputs, swap)
            yield _pruned(case, replace(graph, nodes=nodes, outputs=outputs), values)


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
        floats = x.dtype.kind == "f"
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

    graph, builder = case.graph, Builder(case.graph.name)
    inputs = [cut(x) for x in case.inputs]
    new = {c: builder.constant(cut(np.asarray(c.data)), c.name) for c in graph.constants}
    for value, x in zip(graph.inputs, inputs, strict=True):
        new[value] = builder.input(value.name, x.shape, x.dtype, graph.order(value))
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
            attrs["shape"] = [len(kept) if n == old else n for n in attrs["shape"]]
        new[node.result] = builder.op(
            node.op, *operands, name=node.name, origins=node.origins, **attrs
        )
    smaller = builder.build(*_swapped(graph.outputs, new), names=graph.output_names)
    return Case(smaller, inputs, case.settings)
