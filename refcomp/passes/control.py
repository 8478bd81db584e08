"""Lowering control flow: scans and branches become the one loop that a plan can run.

A scan is a while loop with a counter. It gathers each row that it reads, and scatters each row that
it stacks:

    t, again = 0, True
    while again:
        carry, ys[t] = step(carry, xs[t])
        t, again = t + 1, t + 1 < length

A branch is two loops, each of which runs at most once: `while predicate: ...; predicate = False`.

Every loop is then tidied. A carry that never changes becomes a capture, one that nobody needs is
dropped, and constants move into the body, where weights can be packed at compile time. The values
in a loop's body get names such as `scan/add`, so that each kernel of a program has its own.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from refcomp.ir import Builder, Graph, Node, TensorType, Value, lookup
from refcomp.ir.bodies import bodies_of, is_control, splice
from refcomp.ir.sizes import Size
from refcomp.ops.control import COND, PROJECT, SCAN, WHILE_LOOP
from refcomp.ops.iota import IOTA
from refcomp.ops.update import SCATTER
from refcomp.passes.dce import eliminate_dead_code
from refcomp.passes.decompose import decompose


def lower_control(graph: Graph) -> Graph:
    """The same graph with no control flow but while loops, each followed by its projections."""
    if not any(map(is_control, graph.nodes)):
        return graph
    builder = Builder(graph.name)
    inputs = {x: builder.input(x.name, x.shape, x.dtype, graph.order(x)) for x in graph.inputs}
    outputs = _copy(builder, eliminate_dead_code(graph), inputs, prefix="")
    return eliminate_dead_code(decompose(builder.build(*outputs, names=graph.output_names)))


def _copy(builder: Builder, graph: Graph, given: Mapping[Value, Value], prefix: str) -> list[Value]:
    new = dict(given)
    new.update((c, builder.constant(np.asarray(c.data), prefix + c.name)) for c in graph.constants)
    for node in graph.nodes:
        if node.op == PROJECT:
            continue  # it was made with its loop
        operands, name = [new[operand] for operand in node.operands], prefix + node.name
        if node.op not in _LOWERINGS:
            new[node.result] = builder.op(
                node.op, *operands, name=name, origins=node.origins, **node.attrs
            )
            continue
        parts = {user.result: user.attrs["index"] for user in graph.users[node.result]}
        names = {index: prefix + part.name for part, index in parts.items()}
        results = _LOWERINGS[node.op](_Site(builder, name, node.origins), node, operands, names)
        new.update((part, results[index]) for part, index in parts.items())
    return [new[value] for value in graph.outputs]


@dataclass(frozen=True)
class _Site:
    """Where nodes are added, and the loop or branch that they are named after."""

    builder: Builder
    name: str
    origins: Sequence[str]

    def op(self, name: str, op: str, /, *operands: object, **attrs: object) -> Value:
        return self.builder.op(op, *operands, name=name, origins=self.origins, **attrs)

    def zeros(self, name: str, type: TensorType) -> Value:
        zero = self.builder.constant(np.zeros((), type.dtype), f"{name}.zero")
        return self.op(name, "broadcast", zero, shape=type.shape)

    def number(self, size: int | Size) -> int | Value:
        return size if isinstance(size, int) else self.op("length", IOTA, start=size, shape=())

    def body(self, operands: Sequence[Value], names: Sequence[str]) -> tuple[_Site, list[Value]]:
        """A site in a new body, and its inputs."""
        builder = Builder(self.name)
        inputs = [builder.input(n, x.shape, x.dtype) for n, x in zip(names, operands, strict=True)]
        return replace(self, builder=builder), inputs


Wanted = Mapping[int, str]
"""The results that are used, by position, each with its name."""


def _while_loop(site: _Site, node: Node, operands: list[Value], wanted: Wanted) -> list[Value]:
    return _loop(site, node.attrs["body"], operands, wanted)


def _scan(site: _Site, node: Node, operands: list[Value], wanted: Wanted) -> list[Value]:
    step, length = node.attrs["body"], node.attrs["length"]
    count, scanned = node.attrs["carries"], node.attrs["scanned"]
    stacks = [
        site.zeros(f"{site.name}.stack", TensorType((length, *y.shape), y.dtype))
        for y in step.outputs[count:]
    ]
    if length == 0:
        return [*operands[:count], *stacks]
    counter = [site.builder.constant(x, f"{site.name}.start") for x in (np.True_, np.int64(0))]
    if isinstance(length, Size):
        counter[0] = site.op(f"{site.name}.any", "greater", site.number(length), 0)
    carried = [*counter, *operands[:count], *stacks]
    names = [x.name for x in step.inputs]
    names = ["again", "trip", *names[:count], *["stack"] * len(stacks), *names[count:]]
    body, inputs = site.body([*carried, *operands[count:]], names)

    trip, carries, outside = inputs[1], inputs[2 : 2 + count], inputs[len(carried) :]
    rows = [body.op(f"{x.name}.row", "take", x, trip, axis=0) for x in outside[:scanned]]
    results = splice(body.builder, step, [*carries, *rows, *outside[scanned:]])
    for n, stack in enumerate(inputs[2 + count : len(carried)], count):
        results[n] = _with_row(body, stack, trip, results[n])
    next_trip = body.op("trip.next", "add", trip, 1)
    again = body.op("again.next", "less", next_trip, body.number(length))
    graph = body.builder.build(again, next_trip, *results)
    shifted = {position + 2: name for position, name in wanted.items()}
    return _loop(site, graph, [*carried, *operands[count:]], shifted)[2:]


def _with_row(site: _Site, stack: Value, position: Value, row: Value) -> Value:
    rows = site.op(f"{row.name}.row", "reshape", row, shape=(1, *row.shape))
    index = site.op("position", "reshape", position, shape=(1,))
    window = {"start": (0,) * row.ndim, "step": (1,) * row.ndim}
    return site.op(f"{row.name}.stacked", SCATTER, stack, rows, index, along=(0,), **window)


def _cond(site: _Site, node: Node, operands: list[Value], wanted: Wanted) -> list[Value]:
    """The results are carried through both loops.

    One that is an operand, or an update of one, starts as that operand. So a branch that writes one
    row of a large array copies nothing.
    """
    predicate, *captures = operands
    branches = bodies_of(node)
    results, sources = [], {}  # from a capture's position to that of the result that starts as it
    for n, output in enumerate(branches["if_true"].outputs):
        found = [j for branch in branches.values() for j in _updated_input(branch, n)]
        if found and found[0] not in sources:
            sources[found[0]] = n
            results.append(captures[found[0]])
        else:
            results.append(site.zeros(f"{site.name}.result", output.type))
    flags = {"if_true": predicate, "if_false": site.op(f"{site.name}.not", "invert", predicate)}
    for key in ("if_true", "if_false"):
        branch, given = branches[key], [flags[key], *results, *captures]
        loop = replace(site, name=f"{site.name}.{key}")
        names = ["chosen", *["result"] * len(results), *(x.name for x in branch.inputs)]
        body, (_, *inputs) = loop.body(given, names)
        read = [inputs[sources.get(j, len(results) + j)] for j in range(len(captures))]
        outputs = splice(body.builder, branch, read)
        graph = body.builder.build(body.builder.constant(np.False_, "done"), *outputs)
        # The second loop may read any result that stands for a capture.
        kept = {**dict.fromkeys(sources.values(), loop.name), **wanted}
        shifted = {n + 1: name for n, name in (kept if key == "if_true" else wanted).items()}
        results = _loop(loop, graph, given, shifted)[1:]
    return results


def _updated_input(branch: Graph, position: int) -> list[int]:
    """The position of the input that an output is an update of, if there is one."""
    value = branch.outputs[position]
    while (node := branch.producers.get(value)) and lookup(node.op).family == "update":
        value = node.operands[0]
    return [n for n, x in enumerate(branch.inputs) if x is value]


_LOWERINGS = {WHILE_LOOP: _while_loop, SCAN: _scan, COND: _cond}


def _loop(site: _Site, body: Graph, operands: Sequence[Value], wanted: Wanted) -> list[Value]:
    """Add a tidy while loop. A carry that it drops comes back as it went in."""
    results = list(operands[: len(body.outputs)])
    changing = {n for n, output in enumerate(body.outputs) if output is not body.inputs[n]}
    if changing.isdisjoint(wanted):
        return results
    carries, live = _needed_carries(body, changing, wanted)
    read = [n for n in _inputs_read(live) if n not in carries]
    passed = [*carries, *(n for n in read if operands[n].data is None)]

    prefix = f"{site.name}/"
    names = [prefix + body.inputs[n].name for n in passed]
    inner, inputs = site.body([operands[n] for n in passed], names)
    given = {body.inputs[n]: value for n, value in zip(passed, inputs, strict=True)}
    for n in read:
        if (data := operands[n].data) is not None:
            given[body.inputs[n]] = inner.builder.constant(data, prefix + body.inputs[n].name)
    graph = inner.builder.build(*_copy(inner.builder, live, given, prefix))
    loop = site.op(site.name, WHILE_LOOP, *(operands[n] for n in passed), body=graph)
    for index, n in enumerate(carries):
        results[n] = site.op(wanted.get(n, f"{site.name}.unused"), PROJECT, loop, index=index)
    return results


def _needed_carries(
    body: Graph, changing: set[int], wanted: Collection[int]
) -> tuple[list[int], Graph]:
    """Liveness, to a fixed point: the flag, the wanted carries, and all that those depend on."""
    needed, found = set[int](), {0} | changing.intersection(wanted)
    while found != needed:
        needed = found
        outputs = tuple(body.outputs[n] for n in sorted(needed))
        live = eliminate_dead_code(replace(body, outputs=outputs, output_names=()))
        found = needed | changing.intersection(_inputs_read(live))
    return sorted(needed), live


def _inputs_read(graph: Graph) -> list[int]:
    return [n for n, x in enumerate(graph.inputs) if graph.users[x] or x in graph.outputs]
