"""Working in place: making it safe for an update's result to take over its destination's memory.

This is called bufferisation. Two kinds of node *overwrite* an operand: an update overwrites its
destination, and a loop the first value of each carry. The values that share memory in this way form
a *chain*. An overwrite is safe if nothing needs the old value afterwards, and this pass adds the
copies that make that so. An input must not change, so here the update gets a copy:

>>> import refcomp as rc
>>> graph = rc.parse('''refcomp 2 graph f {
...     input x: float32[1000]
...     input row: float32[4]
...     y = array.update_slice(x, row, start=(8), step=(1))
...     output y }''')
>>> [node.op for node in make_overwrites_safe(graph, {}).nodes]
['copy', 'array.update_slice']

But `writes` can say that an output is the new value of an input, and belongs in its memory. Then
there is no copy. A loop's body writes each of its carries in just this way.

>>> [node.op for node in make_overwrites_safe(graph, {0: 0}).nodes]
['array.update_slice']

The graph stays pure, and means the same. Fusion and streams must then keep each reader of an old
value before its overwrite: they ask `Deadlines` and `overwritten`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeAlias

from refcomp.ir import Graph, Node, Value, lookup
from refcomp.ir.bodies import is_control
from refcomp.ir.errors import InputError
from refcomp.ir.names import Names
from refcomp.ops.control import PROJECT, WHILE_LOOP
from refcomp.ops.update import UPDATE_SLICE

Writes: TypeAlias = Mapping[int, int]
"""From the position of an output to that of the input whose memory it must end up in."""
_RESULTS = ("the results",)  # the origin of a node that no line of source asked for


def positions_of_writes(graph: Graph, by_name: Mapping[str, str]) -> Writes:
    outputs = {name: position for position, name in enumerate(graph.output_names)}
    inputs = {value.name: position for position, value in enumerate(graph.inputs)}
    for output, target in by_name.items():
        problem = f"cannot write {output} into {target}"
        if output not in outputs or target not in inputs:
            known = f"the outputs are {', '.join(outputs)}, and the inputs {', '.join(inputs)}"
            raise InputError(f"{problem}: {known}")
        new, old = graph.outputs[outputs[output]].type, graph.inputs[inputs[target]].type
        if new != old:
            raise InputError(f"{problem}: they are {new} and {old}")
    if len(set(by_name.values())) < len(by_name):
        raise InputError("cannot write two outputs into one input")
    return {outputs[output]: inputs[target] for output, target in by_name.items()}


def overwritten(node: Node) -> tuple[Value, ...]:
    """The operands whose memory the node takes over."""
    if node.op == WHILE_LOOP:
        return node.operands[: len(node.attrs["body"].outputs)]
    if node.op == "kernel":
        body = node.attrs["body"]
        last = body.producers.get(body.outputs[0])
        taken = overwritten(last) if last else ()
        return tuple(x for x, y in zip(node.operands, body.inputs, strict=True) if y in taken)
    return node.operands[:1] if lookup(node.op).family == "update" else ()


def predecessors(graph: Graph) -> dict[Value, Value]:
    """For each value that takes over another's memory, that other."""
    found = {}
    for node in graph.nodes:
        if node.op == PROJECT:
            found[node.result] = graph.producers[node.operands[0]].operands[node.attrs["index"]]
        elif not is_control(node):
            found.update((node.result, destination) for destination in overwritten(node))
    return found


def make_overwrites_safe(graph: Graph, writes: Writes) -> Graph:
    """Run it after layout, and after `lower_control`. It also gives each chain one order."""
    if not writes and not any(map(overwritten, graph.nodes)):
        return graph
    graph = _with_copies(_chained_to_inputs(graph, writes), writes)
    orders = dict(graph.orders)
    for value, before in predecessors(graph).items():
        orders[value.name] = orders.get(before.name, graph.order(before))
    return replace(graph, orders=orders)


class _Editor:
    """A graph being copied node by node, in which later readers can be sent to another value."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.nodes = graph, list[Node]()
        self.names, self.orders = Names(x.name for x in graph.values), dict(graph.orders)
        self.moved: dict[Value, Value] = {}

    def now(self, values: Iterable[Value]) -> list[Value]:
        return [self.moved.get(value, value) for value in values]

    def copy(self, value: Value, origins: tuple[str, ...]) -> Value:
        result = Value(self.names.fresh(f"{value.name}.copy"), value.type)
        order = self.orders[result.name] = self.graph.order(value)
        self.nodes.append(Node("copy", (value,), {"order": order}, result, origins))
        return result

    def write_whole(self, destination: Value, new: Value, origins: tuple[str, ...]) -> Value:
        result = Value(self.names.fresh(f"{destination.name}.new"), new.type)
        whole = {"start": (0,) * new.ndim, "step": (1,) * new.ndim}
        self.nodes.append(Node(UPDATE_SLICE, (destination, new), whole, result, origins))
        return result

    def finish(self, outputs: Iterable[Value]) -> Graph:
        nodes = tuple(self.nodes)
        return replace(self.graph, nodes=nodes, outputs=tuple(outputs), orders=self.orders)


def _chain(value: Value, before: Mapping[Value, Value]) -> list[Value]:
    """The values whose memory this one takes over, from itself back to the first."""
    chain = [value]
    while chain[-1] in before:
        chain.append(before[chain[-1]])
    return chain


def _chained_to_inputs(graph: Graph, writes: Writes) -> Graph:
    """Make each written output the end of a chain that starts at its input.

    After `x *= 2` the chain starts at a product instead. An update of the whole of `x` by that
    product connects the two, and fusion will make them one kernel. If the old `x` is still needed
    then, or the chain is another input's, the output is copied into `x` at the end.
    """
    before, editor, last_read = predecessors(graph), _Editor(graph), _last_reads(graph)
    positions = {node.result: position for position, node in enumerate(graph.nodes)}
    early: dict[Value, Value] = {}  # from the first value of a chain to the input that it goes into
    late: dict[int, Value] = {}  # from an output's position to that input
    for output, position in writes.items():
        *rest, first = _chain(graph.outputs[output], before)
        written = graph.inputs[position]
        if first not in early and positions.get(first, -1) >= last_read.get(written, 0):
            early[first] = written
        elif first is not written or not rest:
            late[output] = written
    for node in graph.nodes:
        editor.nodes.append(replace(node, operands=tuple(editor.now(node.operands))))
        if node.result in early:
            new = editor.write_whole(early[node.result], node.result, node.origins)
            editor.moved[node.result] = new
    outputs = editor.now(graph.outputs)
    for output in late if len(late) > 1 else ():
        new = outputs[output]
        if new in positions and new not in before and not graph.users[new]:
            # Stored now, it is one kernel. Fused into its write, a deadline would cut it in two.
            outputs[output] = editor.copy(new, _RESULTS)
    while late:  # a parallel move: fill first the inputs that no other waits to be filled from
        sources = {outputs[output] for output in late}
        for output in [n for n in late if late[n] not in sources] or [next(iter(late))]:
            outputs[output] = editor.write_whole(late.pop(output), outputs[output], _RESULTS)
    return editor.finish(outputs)


def _last_reads(graph: Graph) -> dict[Value, int]:
    """The position of each value's last reader. An output is read after the last node."""
    last = {x: position for position, node in enumerate(graph.nodes) for x in node.operands}
    return last | dict.fromkeys(graph.outputs, len(graph.nodes))


def _with_copies(graph: Graph, writes: Writes) -> Graph:
    """Where an old value is still needed, copy it.

    Usually the overwrite gets the copy. But the chain of a written input must stay in that input's
    memory, so there it is the later readers that get it.
    """
    before, editor = predecessors(graph), _Editor(graph)
    fixed = {value for output in writes for value in _chain(graph.outputs[output], before)}
    last_read = _last_reads(graph)
    for position, node in enumerate(graph.nodes):
        operands = editor.now(node.operands)
        for n, old in enumerate(overwritten(node)):
            # A loop reads its other operands in every trip, after it has changed this one.
            read_again = node.op == WHILE_LOOP and operands.count(operands[n]) > 1
            needed = read_again or last_read[old] > position
            if not fixed.isdisjoint(_successors(graph, node, n)):
                if needed:
                    saved = editor.moved[old] = editor.copy(old, node.origins)
                    operands = [saved if x is old else x for x in operands]
                operands[n] = old
            elif needed or (operands[n] is old and old not in graph.producers):
                operands[n] = editor.copy(operands[n], node.origins)
        editor.nodes.append(replace(node, operands=tuple(operands)))
    outputs = editor.now(graph.outputs)
    for n, value in enumerate(outputs):
        if n not in writes and value in fixed:  # each result has memory of its own
            outputs[n] = editor.copy(value, _RESULTS)
    return editor.finish(outputs)


def _successors(graph: Graph, node: Node, position: int) -> list[Value]:
    """The values that take over one of a node's operands."""
    if node.op != WHILE_LOOP:
        return [node.result]
    return [x.result for x in graph.users[node.result] if x.attrs["index"] == position]


class Deadlines:
    """What fusion must respect. It moves a node's work later, to the end of the kernel it joins."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._position = {node: position for position, node in enumerate(graph.nodes)}
        self._overwriter = {x: node for node in graph.nodes for x in overwritten(node)}

    def boundary(self, node: Node, ends: Iterable[Node]) -> str | None:
        """Why the node cannot join the kernels that end at `ends`, or None if it can."""
        if overwritten(node) or is_control(node):
            return "it writes in place"
        if writer := self._overwriter.get(node.result):
            return f"{writer.name} writes into its memory"
        if loop := next(filter(is_control, self._graph.users[node.result]), None):
            return f"the loop {loop.name} reads it"
        for operand in node.operands:
            writer = self._overwriter.get(operand)
            if writer and any(self._position[end] > self._position[writer] for end in ends):
                return f"it must read {operand.name} before {writer.name} overwrites that"
        return None
