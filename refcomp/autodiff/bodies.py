"""Ops that stand for a graph: composites, kernels, branches and loops. The pass runs on that graph.

Nothing inside a body is stored. The backward pass runs the body again, and then its backward graph.
So a scan stores only what each trip began with: its carries.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NoReturn

import numpy as np

from refcomp.autodiff.activity import depending_on, varying_inputs
from refcomp.autodiff.reverse import BODY_RULES, backward
from refcomp.autodiff.tape import Tape, replay
from refcomp.autodiff.vjps import fitted, widened
from refcomp.ir import Builder, Graph, Node, Value, lookup
from refcomp.ir.errors import Unsupported
from refcomp.ir.op import result_type
from refcomp.ops.control import COND, PROJECT, SCAN, WHILE_LOOP
from refcomp.ops.gradients.rules import flipped
from refcomp.passes.dce import eliminate_dead_code
from refcomp.tracing.control import cond, scan
from refcomp.tracing.recording import Recording, current
from refcomp.tracing.tracer import Tracer, cast, lift


class Recomputing:
    """A body and then its backward graph, as one graph: from its inputs and seeds, to gradients."""

    def __init__(self, body: Graph, wanted: Sequence[bool], seeded: Sequence[int]) -> None:
        body = saving_carries(body, list(compress(body.inputs, wanted)))
        results = [body.outputs[n] for n in seeded]
        back = backward(body, list(compress(body.inputs, wanted)), results)
        self.wanted = list(compress(range(len(wanted)), wanted))
        self.reached = list(compress(self.wanted, back.reached))
        """The positions of the inputs that a seed reaches."""
        with Recording(Builder(back.graph.name), current().origins).active() as recording:
            like = [*body.inputs, *back.graph.inputs[: len(seeded)]]
            given = [
                Tracer(recording, recording.builder.input(x.name, x.shape, x.dtype)) for x in like
            ]
            gradients = back(given[len(body.inputs) :], replay(body, given[: len(body.inputs)]))
            self.graph = eliminate_dead_code(recording.builder.build(*(g.value for g in gradients)))

    def reads(self, position: int) -> bool:
        return bool(self.graph.users[self.graph.inputs[position]])

    def __call__(self, inputs: Sequence[Any], seeds: Sequence[Any]) -> dict[int, Tracer]:
        """The gradients by position. An input that it does not read may be None."""
        given = zip(self.graph.inputs, [*inputs, *seeds], strict=True)
        known = {value: x for value, x in given if x is not None}
        values = replay(replace(self.graph, inputs=tuple(known)), list(known.values()))
        return dict(zip(self.wanted, map(values, self.graph.outputs), strict=True))


def _through(
    body: Graph, node: Node, g: Tracer, operands: Sequence[Tracer], wanted: Sequence[bool]
) -> list[Any]:
    back = Recomputing(body, wanted, [0])
    found = back(operands, [cast(g, body.outputs[0].dtype)])
    return [
        fitted(found[n], x, node) if n in back.reached else None
        for n, x in enumerate(node.operands)
    ]


def _formula(node: Node, g: Tracer, tape: Tape, wanted: Sequence[bool]) -> list[Any]:
    formula = lookup(node.op).formula
    if formula is None:
        raise Unsupported(f"the op {node.op} has no gradient rule")
    operands = [widened(tape.residual(x)) for x in node.operands]
    with Recording(Builder(node.op), node.origins).active() as recording:
        recording.prefix = node.name
        inputs = [recording.builder.input(f"{node.name}.x", x.shape, x.dtype) for x in operands]
        result = formula(*(Tracer(recording, x) for x in inputs), **node.attrs)
        body = recording.builder.build(lift(result).value)
    return _through(body, node, g, operands, wanted)


def _kernel(node: Node, g: Tracer, tape: Tape, wanted: Sequence[bool]) -> list[Any]:
    return _through(node.attrs["body"], node, g, [*map(tape.residual, node.operands)], wanted)


def _cond(node: Node, g: Mapping[int, Tracer], tape: Tape, wanted: Sequence[bool]) -> list[Any]:
    """Only the branch that ran is differentiated, so a NaN in the other does no harm."""
    predicate, *operands = map(tape.residual, node.operands)
    backs = [Recomputing(node.attrs[key], wanted[1:], list(g)) for key in ("if_true", "if_false")]
    reached = sorted({*backs[0].reached, *backs[1].reached})

    def branch(back: Recomputing) -> Callable[[], list[Tracer]]:
        def run() -> list[Tracer]:
            read = [x if back.reads(n) else None for n, x in enumerate(operands)]
            found = back(read, list(g.values()))
            return [found[n] for n in reached]

        run.__name__ = back.graph.name
        return run

    found = dict(zip(reached, cond(predicate, *map(branch, backs)), strict=True))
    return [None, *map(found.get, range(len(operands)))]


def _while_loop(node: Node, g: Any, tape: Tape, wanted: Sequence[bool]) -> NoReturn:
    raise Unsupported(
        "a while_loop's trips are not known in advance, so there is no room to store them. "
        "Use rc.scan with the most trips that it may need, and rc.cond or np.where to stand still"
    )


def _scan(node: Node, g: Mapping[int, Tracer], tape: Tape, wanted: Sequence[bool]) -> list[Any]:
    """Backpropagation through time: another scan, from the last trip to the first.

    It carries the gradients for the carries, stacks those for the rows, and adds up those for the
    captures, which every trip has read.
    """
    first_row = node.attrs["carries"]
    first_capture = first_row + node.attrs["scanned"]
    back, seeded = _trip_backward(node, set(g), wanted)
    operands = [tape.residual(x) for x in node.operands]
    rows = {n: tape.residual(x) for n, x in _saved_carries(tape.forward, node).items()}
    rows |= {n: operands[n] for n in range(first_row, first_capture)}
    rows = {n: flipped(x, 0) for n, x in rows.items() if back.reads(n)}
    row_seeds = {n: flipped(x, 0) for n, x in g.items() if n >= first_row}
    carried = {n: g[n] if n in g else np.zeros_like(operands[n]) for n in seeded if n < first_row}
    totals = {n: np.zeros_like(operands[n]) for n in back.reached if n >= first_capture}

    def trip(d: Any, saved: Any) -> Any:
        (carried, totals), (rows, row_seeds) = d, saved
        inputs = [rows.get(n, x) if back.reads(n) else None for n, x in enumerate(operands)]
        found = back(inputs, [{**carried, **row_seeds}[n] for n in seeded])
        carried = {n: found[n] for n in carried}
        totals = {n: total + found[n] for n, total in totals.items()}
        return (carried, totals), {
            n: found[n] for n in back.reached if first_row <= n < first_capture
        }

    trip.__name__ = back.graph.name
    (carried, totals), stacks = scan(
        trip, (carried, totals), (rows, row_seeds), node.attrs["length"]
    )
    found = carried | totals | {n: flipped(stack, 0) for n, stack in stacks.items()}
    return [found.get(n) for n in range(len(operands))]


def _trip_backward(
    loop: Node, seeded: set[int], wanted: Sequence[bool]
) -> tuple[Recomputing, list[int]]:
    """A carry that a seed reaches needs a seed itself, for the trip before."""
    varying = varying_inputs(loop, wanted)
    while True:
        back = Recomputing(loop.attrs["body"], varying, sorted(seeded))
        carried = {n for n in back.reached if n < loop.attrs["carries"]}
        if carried <= seeded:
            return back, sorted(seeded)
        seeded = seeded | carried


BODY_RULES.update(
    {"formula": _formula, "kernel": _kernel, COND: _cond, SCAN: _scan, WHILE_LOOP: _while_loop}
)

# The one change to the forward graph


def saving_carries(graph: Graph, sources: Sequence[Value]) -> Graph:
    """The same graph, where each scan that varies also stacks the carries that trips begin with.

    Every value but the scans' own tuples stays the same object.
    """
    active = depending_on(graph, sources)
    nodes: list[Node] = []
    grown: dict[Value, Value] = {}
    for node in graph.nodes:
        if node.op == SCAN and node.result in active:
            saving = _saving(node, set(_saved_carries(graph, node)))
            grown[node.result] = saving[0].result
            nodes += saving
        elif node.op == PROJECT and node.operands[0] in grown:
            nodes.append(replace(node, operands=(grown[node.operands[0]],)))
        else:
            nodes.append(node)
    return replace(graph, nodes=tuple(nodes))


def _changing(loop: Node) -> list[int]:
    body = loop.attrs["body"]
    return [n for n in range(loop.attrs["carries"]) if body.outputs[n] is not body.inputs[n]]


def _saving(loop: Node, saved: set[int]) -> list[Node]:
    """The scan with more results, and a projection for each of those."""
    body = loop.attrs["body"]
    carries = [body.inputs[n] for n in _changing(loop) if n not in saved]
    attrs = {**loop.attrs, "body": replace(body, outputs=(*body.outputs, *carries))}
    results = Value(loop.name, result_type(SCAN, [x.type for x in loop.operands], attrs))
    nodes = [replace(loop, attrs=attrs, result=results)]
    for index, carry in enumerate(carries, len(body.outputs)):
        stacked = result_type(PROJECT, [results.type], {"index": index})
        stack = Value(f"{loop.name}.saved_{carry.name}", stacked)
        nodes.append(Node(PROJECT, (results,), {"index": index}, stack, loop.origins))
    return nodes


def _saved_carries(graph: Graph, loop: Node) -> dict[int, Value]:
    """From a carry's position, to the stack of its values."""
    body, parts = loop.attrs["body"], graph.users[loop.result]
    rows = [part for part in parts if part.attrs["index"] >= loop.attrs["carries"]]
    stacks = {body.outputs[part.attrs["index"]]: part.result for part in rows}
    return {n: stacks[body.inputs[n]] for n in _changing(loop) if body.inputs[n] in stacks}
