"""Lowering updates: loops over the new elements alone, which write into the destination's memory.

The stage's buffer says which other buffer it `overwrites`. Here is `y[ids] += rows`:

>>> import refcomp as rc
>>> rc.loops.lower(rc.parse('''refcomp 2 graph f {
...     input y: float32[9,4]
...     input rows: float32[3,4]
...     input ids: uint64[3]
...     z = array.scatter(y, rows, ids, along=(0), start=(0), step=(1), combine="add")
...     output z }'''))
y_copy = shared(float32[9,4])
for y_copy_i in range(9):
    for y_copy_j in range(4):
        y_copy[y_copy_i, y_copy_j] = y[y_copy_i, y_copy_j]
out = y_copy
for n in range(3):
    for j in range(4):
        check(less(ids[n], 9))
        row = ids[n]
        out[row, j] += rows[n, j]

`lower` copies the destination, so that its nest changes no input. In a program, the plan has made
the overwrite safe, and a kernel is just the last loops.

The new elements may be computed from the old, as in `x[1:] += x[:-1]`. If an iteration could then
read what another has written (a *hazard*), they are first computed into a buffer of their own.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from refcomp.ir import Graph, Node, Value, lookup
from refcomp.ir.names import Names
from refcomp.loops.index import Index
from refcomp.loops.lengths import as_index, length_guards
from refcomp.loops.lowering.elements import Body, looked_up
from refcomp.loops.nest import Nest
from refcomp.loops.stage import Buffer, Load, Loop, Stage, names_in
from refcomp.ops.update import SCATTER


def update_stage(body: Body, node: Node, buffer: Buffer) -> Stage:
    _, new, *indices = node.operands
    along = node.attrs["along"] if node.op == SCATTER else ()
    axes = [axis for axis in range(buffer.type.ndim) if axis not in along]
    extents = new.type.capacity[new.ndim - len(axes) :]
    window = {a: Loop(f"{buffer.name}:{a}", n) for a, n in zip(axes, extents, strict=True)}
    # Two of a scatter's updates may hit one element, so their loop must run in order.
    updates = [Loop(f"{buffer.name}:n", new.type.capacity[0], reduces=True)] if along else []
    which = tuple(loop.var for loop in updates)
    place: dict[int, Index] = {}
    for axis, index in zip(along, indices, strict=True):
        place[axis] = looked_up(body, node, index, which, node.result.shape[axis])
    for axis, start, step in zip(axes, node.attrs["start"], node.attrs["step"], strict=True):
        place[axis] = window[axis].var * step + as_index(start)
    result = body.element(new, (*which, *(loop.var for loop in window.values())))
    return Stage(
        buffer,
        (*updates, *(window[axis] for axis in buffer.order if axis in window)),
        tuple(place[axis] for axis in range(buffer.type.ndim)),
        tuple(body.code),
        result,
        guards=length_guards((*updates, *window.values()), new.shape),
        origin="".join(node.origins[:1]),
        combine=node.attrs.get("combine"),
    )


def lower_updates(graph: Graph, lower: Callable[[Graph, set[Node]], Nest], in_place: bool) -> Nest:
    """`lower(graph, nodes)` lowers a graph, and gives each of the nodes a stage of its own."""
    last = graph.producers.get(graph.outputs[0])
    updates = [node for node in graph.nodes if lookup(node.op).family == "update"]
    if not updates:
        return lower(graph, set())
    copies = {node: [0] for node in updates}
    if in_place and last and updates == [last] and last.operands[0] in graph.inputs:
        nest = lower(graph, set())
        if not any(_is_hazard(stage, load) for stage in nest.stages[-1:] for load in stage.loads):
            return nest
        copies = {last: [n for n, x in enumerate(last.operands) if n > 0 and x.data is None]}
    return replace(lower(*_with_copies(graph, copies)), graph=graph)


def _is_hazard(stage: Stage, load: Load) -> bool:
    """It is safe to read the element that is about to be written, or one that never will be."""
    if load.buffer is not stage.buffer.overwrites:
        return False
    if load.index == stage.index and not any(loop.reduces for loop in stage.loops):
        return False
    along = zip(load.index, stage.index, strict=True)
    return not any(a.highest < b.lowest or b.highest < a.lowest for a, b in along)


def _with_copies(graph: Graph, operands: dict[Node, list[int]]) -> tuple[Graph, set[Node]]:
    """The graph with a copy before each of these operands, and those copies."""
    names, orders = Names(value.name for value in graph.values), dict(graph.orders)
    nodes, copies = [], set()
    for node in graph.nodes:
        values = list(node.operands)
        for n in operands.get(node, ()):
            copy = Value(names.fresh(f"{values[n].name}.copy"), values[n].type)
            order = orders[copy.name] = graph.order(values[n] if n else node.result)
            nodes.append(Node("copy", (values[n],), {"order": order}, copy, node.origins))
            copies.add(nodes[-1])
            values[n] = copy
        nodes.append(replace(node, operands=tuple(values)))
    return replace(graph, nodes=tuple(nodes), orders=orders), copies


def keeping_inputs(nest: Nest) -> Nest:
    """A kernel taken out of its program may overwrite an input. This one overwrites a copy."""
    copy = nest.output.overwrites
    if copy is None or copy not in nest.inputs:
        return nest
    names = names_in(nest.stages)
    given = replace(copy, name=names.fresh(f"{copy.name}_given"))
    loops = [Loop(names.fresh(f"{given.name}_i"), extent) for extent in copy.type.shape]
    index = tuple(loop.var for loop in loops)
    load = Load(names.fresh(f"{given.name}_v"), given, index)
    stage = Stage(copy, tuple(loops[axis] for axis in copy.order), index, (load,), load.name)
    stage = replace(stage, guards=length_guards(loops, nest.graph.outputs[0].shape))
    inputs = tuple(given if buffer is copy else buffer for buffer in nest.inputs)
    return replace(nest, inputs=inputs, stages=(stage, *nest.stages) if nest.stages else ())
