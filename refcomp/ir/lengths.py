"""What a graph with dynamic axes means: the same graph, with the lengths of one call filled in.

>>> import refcomp as rc
>>> builder, n = rc.Builder(), rc.Dim("n", max=100)
>>> x = builder.input("x", (n + 1, 4))
>>> graph = builder.build(builder.slice(x, start=(n - 1, 0), step=(1, 1), shape=(2, 4), name="end"))
>>> lengths = lengths_of(graph.inputs, [(8, 4)])
>>> lengths, at_lengths(graph, lengths).nodes[0].attrs["start"]
({'n': 7}, (6, 0))

A shape rule cannot decide everything while a size is unknown. What it leaves open is a
*requirement*, which the interpreter and the JIT both check before they run anything:

>>> at_lengths(graph, {"n": 0})  # doctest: +ELLIPSIS
Traceback (most recent call last):
refcomp.ir.errors.InputError: with n = 0, end (...) reads outside its operand: it needs n-1 >= 0
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

from refcomp.ir.errors import GraphError, InputError
from refcomp.ir.graph import Graph, Node, Value
from refcomp.ir.sizes import Dim, Lengths, Size, at, dims_of, lowest, sizes_in
from refcomp.ir.types import Array, Shape, TensorType, TupleType

SLICING = ("slice", "array.update_slice", "array.scatter")

# From a call's arrays to its lengths


def lengths_of(
    inputs: Sequence[Value], shapes: Sequence[Shape], chosen: Lengths | None = None
) -> dict[str, int]:
    """Solve for each dimension not `chosen`, and check that every axis of every input agrees."""
    lengths = dict(chosen or {})
    sources = dict.fromkeys(lengths, "by choice")
    for value, shape in zip(inputs, shapes, strict=True):
        if len(shape) != value.ndim:
            raise InputError(_misfit(value, shape))
    for dim, position, axis in solving_order(inputs, chosen or ()):
        value, found = inputs[position], shapes[position][axis]
        size = value.shape[axis]
        empty = at(size, {**lengths, dim.name: 0})
        step = at(size, {**lengths, dim.name: 1}) - empty
        lengths[dim.name], sources[dim.name] = (found - empty) // step, f"in input {value.name}"
        if lengths[dim.name] > dim.max:
            raise InputError(
                f"input {value.name} has shape {shapes[position]}, so {dim} is "
                f"{lengths[dim.name]:,}, which is over its max of {dim.max:,}. "
                "Compile with a larger max, or pass less at a time."
            )
        if lengths[dim.name] < 0 or (found - empty) % step:
            raise InputError(_misfit(value, shapes[position]))
    for value, shape in zip(inputs, shapes, strict=True):
        for size, found in zip(value.shape, shape, strict=True):
            if at(size, lengths) != found:
                names = [dim.name for dim in dims_of(sizes_in(size))]
                known = [f", and {x} is {lengths[x]} {sources[x]}" for x in names]
                raise InputError(_misfit(value, shape) + "".join(known))
    return lengths


def _misfit(value: Value, shape: Shape) -> str:
    return f"input {value.name} has shape {shape}, but the graph takes {value.shape}"


def solving_order(
    inputs: Sequence[Value], known: Collection[str] = ()
) -> list[tuple[Dim, int, int]]:
    """For each dimension, an input and an axis whose size is linear in it and in those before."""
    axes = [(size, n, axis) for n, x in enumerate(inputs) for axis, size in enumerate(x.shape)]
    axes = [place for place in axes if isinstance(place[0], Size)]
    order: dict[Dim, tuple[Dim, int, int]] = {}
    for _ in dims_of(sizes_in(tuple(size for size, _, _ in axes))):
        for size, position, axis in axes:
            unknown = [x for x in dims_of(sizes_in(size)) if x not in order and x.name not in known]
            if len(unknown) == 1 and _is_linear(size, unknown[0]):
                order[unknown[0]] = unknown[0], position, axis
    return list(order.values())


def _is_linear(size: Any, dim: Dim) -> bool:
    (alone,) = dim.terms
    rest = size - dim * size.terms.get(alone, 0)
    return dim not in dims_of(sizes_in(rest))


def require_solvable(graph: Graph) -> None:
    solved = {dim for dim, _, _ in solving_order(graph.inputs)}
    for dim in graph.dims:
        if dim not in solved:
            raise GraphError(
                f"no input of {graph.name} shows how long {dim} is. "
                f"One needs an axis of a size such as {dim}, {dim}+1 or 2*{dim}."
            )


# Requirements


class Requirement(NamedTuple):
    """`margin >= 0`, unless one of the sizes `unless_empty` is 0."""

    margin: Any
    unless_empty: tuple[Size, ...]
    op: str
    problem: str


def requirements(graph: Graph) -> list[Requirement]:
    """Each one once, with the first node that has it. Those that always hold are left out."""
    found: dict[object, Requirement] = {}
    for node in graph.nodes:
        bodies = [attr for attr in node.attrs.values() if isinstance(attr, Graph)]
        inner = [requirement for body in bodies for requirement in requirements(body)]
        for requirement in (*_requirements_of(node), *inner):
            if lowest(requirement.margin) < 0:
                found.setdefault(requirement[:2], requirement)
    return list(found.values())


def _requirements_of(node: Node) -> Iterator[Requirement]:
    if not node.sizes:
        return

    def needs(margin: Any, problem: str, unless_empty: Any = ()) -> Requirement:
        sizes = tuple(sizes_in(unless_empty))
        return Requirement(margin, sizes, node.op, f"{node.place} {problem}")

    for size in node.result.shape:
        yield needs(size, "would have a negative size")
    if node.op in ("max", "min", "argmax", "argmin"):
        for axis in node.attrs["axes"]:
            size = node.operands[0].shape[axis]
            yield needs(size - 1, f"takes the {node.op} of nothing")
    if node.op in ("conv", "max_pool", "sum_pool"):
        for size in node.result.shape[2:]:
            yield needs(size - 1, "has a window that is larger than its input")
    if node.op in SLICING:
        verb = "reads" if node.op == "slice" else "writes"
        for margin, count in _margins_of_slice(node):
            yield needs(margin, f"{verb} outside its operand", unless_empty=count)


def _margins_of_slice(node: Node) -> Iterator[tuple[Any, Any]]:
    """The room before and after it along each axis, with the number of its elements there."""
    along = node.attrs.get("along", ())
    extents = [n for axis, n in enumerate(node.operands[0].shape) if axis not in along]
    counts = node.result.shape if node.op == "slice" else node.operands[1].shape[bool(along) :]
    axes = zip(node.attrs["start"], node.attrs["step"], counts, extents, strict=True)
    for first, step, count, extent in axes:
        low, high = (first, first + (count - 1) * step)[:: 1 if step > 0 else -1]
        if count != 0:
            yield from ((low, count), (extent - 1 - high, count))


def check(needed: Iterable[Requirement], lengths: Lengths) -> None:
    for margin, unless_empty, _, problem in needed:
        if at(margin, lengths) < 0 and all(at(size, lengths) for size in unless_empty):
            raise InputError(f"with {in_words(lengths)}, {problem}: it needs {margin} >= 0")


def written(shape: Shape) -> tuple[int | str, ...]:
    """A shape as plain data, with text for each dynamic size."""
    return tuple(str(size) if isinstance(size, Size) else size for size in shape)


def in_words(lengths: Lengths) -> str:
    return " and ".join(f"{name} = {length}" for name, length in lengths.items())


# Filling the lengths in


def for_inputs(graph: Graph, arrays: Sequence[Array]) -> Graph:
    """The graph of fixed shapes that a call with these arrays means."""
    return filled(graph, checked_lengths(graph, arrays))  # type: ignore[no-any-return]


def checked_lengths(graph: Graph, arrays: Sequence[Array]) -> Lengths:
    if not graph.dims:
        return {}
    require_solvable(graph)
    lengths = lengths_of(graph.inputs, [array.shape for array in arrays])
    check(requirements(graph), lengths)
    return lengths


def at_lengths(graph: Graph, lengths: Lengths) -> Graph:
    """The graph with a number in place of every size."""
    check(requirements(graph), lengths)
    return filled(graph, lengths)  # type: ignore[no-any-return]


def longest(dims: Iterable[Dim]) -> dict[str, int]:
    return {dim.name: dim.max for dim in dims}


def completed(dims: Sequence[Dim], chosen: Lengths | None) -> dict[str, int]:
    """A length for each dimension: the one that is chosen, or else its max."""
    lengths = longest(dims)
    for name, length in (chosen or {}).items():
        if name not in lengths:
            raise InputError(
                f"no dimension is named {name}. There are: {', '.join(lengths) or 'none'}"
            )
        if not isinstance(length, Integral) or not 0 <= length <= lengths[name]:
            raise InputError(
                f"{name} must be from 0 to its max of {lengths[name]:,}, not {length!r}"
            )
        lengths[name] = int(length)
    return lengths


def filled(thing: Any, lengths: Lengths) -> Any:
    """A graph, a type or a shape with the lengths filled in. No requirement is checked."""
    match thing:
        case Size():
            return at(thing, lengths)
        case tuple():
            return tuple(filled(part, lengths) for part in thing)
        case TupleType():
            return TupleType(filled(thing.parts, lengths))
        case TensorType() if thing.is_dynamic:
            return TensorType(filled(thing.shape, lengths), thing.dtype)
        case Graph() if thing.dims:
            new = {x: x for x in thing.constants}
            made = (*thing.inputs, *(node.result for node in thing.nodes))
            new.update((x, Value(x.name, filled(x.type, lengths))) for x in made)
            nodes = tuple(_filled_node(node, new, lengths) for node in thing.nodes)
            inputs, outputs = (tuple(new[x] for x in xs) for xs in (thing.inputs, thing.outputs))
            return replace(thing, inputs=inputs, nodes=nodes, outputs=outputs)
    return thing


def _filled_node(node: Node, new: dict[Value, Value], lengths: Lengths) -> Node:
    attrs = {key: filled(attr, lengths) for key, attr in node.attrs.items()}
    if "start" in attrs and isinstance(attrs["start"], tuple):  # an empty slice may start anywhere
        attrs["start"] = tuple(max(first, 0) for first in attrs["start"])
    operands = tuple(new[operand] for operand in node.operands)
    return Node(node.op, operands, attrs, new[node.result], node.origins)
