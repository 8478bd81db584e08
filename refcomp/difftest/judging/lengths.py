"""Checking a graph that has dynamic axes. A graph with none needs nothing here.

The meaning is that of the graph with one call's lengths filled in. What is judged against it is
always the dynamic code, compiled once. Its arrays are corners of larger ones, so that to read or
write past a length is a mistake that shows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.ir import Graph, TensorType, Value
from refcomp.ir.errors import InputError
from refcomp.ir.lengths import check, checked_lengths, longest, requirements
from refcomp.ir.names import Names
from refcomp.ir.sizes import Lengths
from refcomp.ir.types import Array, Shape, inverse
from refcomp.loops import Nest
from refcomp.loops.stage import Buffer
from refcomp.plan import Slot


def lengths_to_try(graph: Graph) -> list[Lengths]:
    """The capacities, lengths that end in a part of a vector, 1 and 0, if the graph takes them."""
    dims, needed = list(enumerate(graph.dims)), requirements(graph)
    short = {dim.name: min(11 + 2 * n, (dim.max + 1) // 2) for n, dim in dims}
    rows = [
        longest(graph.dims),
        {dim.name: min(101 - 2 * n, dim.max - 1) for n, dim in dims},
        short,
        dict.fromkeys(short, 1),
        *({**short, name: 0} for name in short),
    ]
    allowed: list[Lengths] = []
    refusals = []
    for row in rows:
        try:
            check(needed, row)
        except InputError as error:
            refusals.append(error)
        else:
            allowed += [] if row in allowed else [row]
    if not allowed:
        raise InputError(f"{refusals[0]}.\n  Give inputs of your own, or --length NAME=N.")
    return allowed


def refusal(graph: Graph, inputs: Sequence[Array]) -> str | None:
    """Why the graph has no meaning at the lengths of these inputs."""
    try:
        checked_lengths(graph, inputs)
    except InputError as error:
        return str(error)
    return None


def with_rulers(nest: Nest) -> Nest:
    """The same loops, with an unused input for each dimension whose only job is to be that long.

    A kernel alone cannot always tell its lengths: one that takes `[batch*n, 6]` may need `n`.
    """
    graph, names = nest.graph, Names(value.name for value in nest.graph.values)
    if not graph.dims:
        return nest
    values = [Value(names.fresh(f"{dim}.ruler"), TensorType((dim,), bool)) for dim in graph.dims]
    buffers = [Buffer(x.name, TensorType(x.type.capacity, bool), (0,), x) for x in values]
    graph = replace(graph, inputs=(*graph.inputs, *values))
    return replace(nest, graph=graph, inputs=(*nest.inputs, *buffers))


def rulers(nest: Nest, lengths: Lengths) -> list[Array]:
    """The arrays for the inputs that `with_rulers` adds to this nest."""
    return [np.zeros(lengths[dim.name], bool) for dim in nest.graph.dims]


def corner(array: Array, shape: Shape) -> Array:
    key: Any = (..., *map(slice, shape))
    view: Array = array[key]
    return view


def among_nans(array: Array, slot: Slot) -> Array:
    """For a dynamic slot, a copy that kernels use where it lies. All around it, every bit is 1."""
    if not slot.type.is_dynamic:
        return array
    memory = np.full(slot.type.nbytes, 0xFF, np.uint8).view(slot.type.dtype)
    whole = memory.reshape([slot.type.capacity[axis] for axis in slot.order])
    copy = corner(whole.transpose(inverse(slot.order)), array.shape)
    copy[...] = array
    return copy
