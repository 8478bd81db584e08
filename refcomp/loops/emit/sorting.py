"""The statements of a sort. Loops gather one line of keys, a routine sorts it, and loops store it.

>>> import refcomp as rc
>>> rc.loops.lower(rc.parse('''refcomp 2 graph f {
...     input x: float32[3,5]
...     y = negative(x)
...     z = array.argsort(y, axis=1)
...     output z }'''))
for i in range(3):
    keys = local(float32[5])
    order = local(int64[4,5])
    for j in range(5):
        keys[j] = negative(x[i, j])
    merge_sort(keys, order)
    for j in range(5):
        out[i, j] = order[0, j]

To the rest of the loop compiler a sort is a scan: it needs a whole line, in order. The routine is
the only one that is written by hand, in `codegen/intrinsics/sorting.py`.
"""

from __future__ import annotations

from refcomp.ir import TensorType
from refcomp.ir.names import Names
from refcomp.loops.emit.accumulators import InLoops
from refcomp.loops.index import Index
from refcomp.loops.stage import Buffer, Load, Reduction, Stage
from refcomp.loops.statements import For, Local, Sort, Statements, Store

WORK_ROWS = 4  # the order comes out in the first; the routine needs the others to merge in


def write_sort(stage: Stage, reduction: Reduction, names: Names, in_loops: InLoops) -> Statements:
    *outer, line = stage.loops
    keys = Buffer(names.fresh("keys"), TensorType([line.extent], reduction.dtype), (0,))
    order = Buffer(names.fresh("order"), TensorType([WORK_ROWS, line.extent], "int64"), (0, 1))
    gather = Store(keys, (line.var,), stage.body, reduction.terms, guards=stage.guards)
    first = Load(names.fresh("first"), keys, (Index(),))
    sort = Sort(order, (Index(), Index()), (first,), (first.name,), guards=stage.guards)
    position = Load(stage.result, order, (Index(), line.var))
    store = Store(stage.buffer, stage.index, (position,), (position.name,), guards=stage.guards)
    body = (*in_loops([line], (gather,)), sort, For(line, (store,)))
    return in_loops(outer, (Local(keys, (Local(order, body),)),))
