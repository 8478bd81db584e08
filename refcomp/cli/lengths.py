"""Dynamic axes on the command line: `--input 'x=float32[n<=512,8]'` and `--length n=37`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from refcomp.ir import Graph
from refcomp.ir.errors import GraphError, InputError
from refcomp.ir.lengths import completed, lengths_of, solving_order
from refcomp.ir.size_syntax import parse_size
from refcomp.ir.sizes import Dim, Lengths, dims_of, holds_size, sizes_in
from refcomp.ir.types import Shape


def declared_dims(types: Sequence[str]) -> list[Dim]:
    """One type may declare a dimension for all of them.

    >>> declared_dims(["int64[1,tokens]", "int64[batch<=8, tokens<=512]"])
    [batch, tokens]
    """
    found = re.findall(r"\b([A-Za-z_]\w*)\s*<=\s*([0-9]{1,20})\b", " ".join(types))
    return [Dim(name, int(most)) for name, most in found]


def chosen_lengths(graph: Graph, specs: Sequence[str]) -> dict[str, int]:
    """What `--length` says. A graph with one dimension needs only the number."""
    chosen: dict[str, int] = {}
    for spec in specs:
        if not graph.dims:
            raise InputError(
                f"--length {spec}: the model has no dynamic axis. "
                "Give it one with --input, as in 'x=float32[n<=512,8]'."
            )
        found = re.fullmatch(r"\s*(?:(\w+)\s*=)?\s*(-?[0-9]{1,20})\s*", spec)
        if not found or not (found[1] or len(graph.dims) == 1):
            example = f"{graph.dims[0]}={graph.dims[0].max}"
            raise InputError(f"--length {spec}: write a dimension and a number, such as {example}")
        name, length = found[1] or graph.dims[0].name, int(found[2])
        try:
            completed(graph.dims, {name: length})
        except InputError as error:
            raise InputError(f"--length {spec}: {error}") from None
        if chosen.setdefault(name, length) != length:
            raise InputError(f"--length gives {name} as both {chosen[name]} and {length}")
    return chosen


def known_lengths(graph: Graph, shapes: Mapping[str, Shape], chosen: Lengths) -> dict[str, int]:
    """The chosen lengths, and those that follow from the shapes of some of the inputs."""
    inputs = [value for value in graph.inputs if value.name in shapes]
    solved = {*chosen, *(dim.name for dim, _, _ in solving_order(inputs, chosen))}
    for value in inputs:
        for dim in dims_of(sizes_in(value.shape)):
            if dim.name not in solved:
                raise InputError(
                    f"input {value.name} is {value.type}, which alone does not show how long "
                    f"{dim} is. Add --length {dim}=N, or give the other inputs too."
                )
    return lengths_of(inputs, [shapes[value.name] for value in inputs], chosen)


def sharing_symbols(
    symbols: Mapping[str, Sequence[str]], shapes: Mapping[str, Shape]
) -> dict[str, Shape]:
    """Where one input makes a symbol of an ONNX model dynamic, no other's array fixes it again.

    >>> symbols = {"ids": ["", "seq"], "mask": ["", "seq + 1"]}
    >>> sharing_symbols(symbols, {"ids": (1, Dim("n", max=9)), "mask": (1, 4)})
    {'ids': (1, n), 'mask': (1, n+1)}
    """
    axes = {
        name: list(zip(symbols[name], shape, strict=True))
        for name, shape in shapes.items()
        if name in symbols and len(symbols[name]) == len(shape)
    }
    dynamic = {x: size for each in axes.values() for x, size in each if x and holds_size(size)}

    def shared(symbol: str, size: Any) -> Any:
        if holds_size(size):
            return size
        try:
            return dynamic[symbol] if symbol in dynamic else parse_size(symbol, dynamic)
        except GraphError:  # it has no symbol, or one that is not dynamic
            return size

    return {**shapes, **{name: tuple(shared(*x) for x in each) for name, each in axes.items()}}
