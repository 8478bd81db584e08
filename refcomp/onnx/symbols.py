"""Choosing dynamic dimensions for a model, from its symbolic axes and the shapes of its calls.

Every choice is a guess that is safe to get wrong. An import that needs more than was guessed fails,
and a call whose shapes do not fit the guess is not given to its program.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import onnx

from refcomp.ir.errors import GraphError, InputError
from refcomp.ir.names import Names
from refcomp.ir.size_syntax import parse_size
from refcomp.ir.sizes import Dim, at, capacity
from refcomp.ir.types import Array, Shape
from refcomp.onnx.importer import declared_shape

LEAST_BATCH, LEAST_LENGTH = 16, 128  # the capacities of a first axis and of another, to begin with
MOST_SPARE_BYTES = 8 << 20  # those floors are lowered until the inputs at capacity fit in this

Axis: TypeAlias = tuple[str, int]  # an input's name, and a position in its shape


@dataclass(frozen=True)
class Guess:
    """How the symbolic axes of one call follow from a few lengths."""

    lengths: Mapping[str, int]  # by dimension
    sources: Mapping[str, Axis]  # the axis that each dimension is the length of
    sizes: Mapping[Axis, str]  # such as "past+1"


class Symbols:
    """A model's symbolic axes, and the lengths that each has had."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._inputs = {info.name: info for info in model.graph.input}
        self._longest: dict[Axis, int] = {}  # of those that have had a length other than 1

    def guesses(self, shapes: Mapping[str, Shape]) -> list[Guess]:
        """First what the model's names say, and then what the lengths suggest."""
        symbols = {
            (name, position): symbol
            for name, shape in shapes.items()
            for position, symbol in enumerate(self._declared(name, len(shape)))
            if isinstance(symbol, str)
        }
        found = {axis: shapes[axis[0]][axis[1]] for axis in symbols}
        for axis, length in found.items():
            if length != 1 or axis in self._longest:
                self._longest[axis] = max(length, self._longest.get(axis, 0))
        if not self._longest.keys() & found.keys():
            return []
        named, tied = (self._guess(symbols, found, ties) for ties in (False, True))
        return [named] if named == tied else [named, tied]

    def _declared(self, name: str, rank: int) -> list[Any]:
        """An input may declare no shape at all. A wrong rank is left for the import to refuse."""
        return (declared_shape(self._inputs[name]) or ["?"] * rank)[:rank]

    def _guess(self, symbols: Mapping[Axis, str], found: Mapping[Axis, int], ties: bool) -> Guess:
        """An axis that has only ever been 1 stays 1: a batch of one runs best as no batch."""
        names, lengths, sources, sizes = Names(), dict[str, int](), {}, {}
        meanings: dict[str, Any] = {}  # of the model's symbols so far
        dims: list[Dim] = []

        def order(axis: Axis) -> Any:
            """A formula comes after its symbols, and a sum after its parts."""
            return found[axis] if ties else 0, not symbols[axis].isidentifier()

        for axis in sorted(symbols, key=order):
            symbol = symbols[axis]
            options = _meanings(symbol, meanings) if axis in self._longest else [1]
            if ties:
                parts: list[Any] = [*dims, 1]
                options += [*dims, *(a + b for a, b in itertools.combinations(parts, 2))]
            size = next((x for x in options if at(x, lengths) == found[axis]), None)
            if size is None:
                dims.append(size := Dim(names.fresh(_as_name(symbol, axis)), 2**31))
                lengths[size.name], sources[size.name] = found[axis], axis
            if symbol != "?":
                meanings.setdefault(symbol, size)
            sizes[axis] = str(size)
        return Guess(lengths, sources, sizes)

    def shapes(
        self, guess: Guess, arrays: Mapping[str, Array], dynamic: Collection[str]
    ) -> dict[str, Shape]:
        """The inputs' shapes, with a capacity for each `dynamic` dimension and the rest fixed."""
        for halvings in itertools.count():
            dims: dict[str, Any] = dict(guess.lengths)
            for name in dynamic:
                axis = guess.sources[name]
                least = (LEAST_LENGTH if axis[1] else LEAST_BATCH) >> halvings
                dims[name] = Dim(name, _power_of_two(max(self._longest[axis], least, 2)))
            sizes = {axis: parse_size(size, dims) for axis, size in guess.sizes.items()}
            shapes = {
                name: tuple(sizes.get((name, n), fixed) for n, fixed in enumerate(array.shape))
                for name, array in arrays.items()
            }
            room = sum(math.prod(map(capacity, shapes[n])) * a.itemsize for n, a in arrays.items())
            if room <= MOST_SPARE_BYTES or LEAST_LENGTH >> halvings <= 2:
                break
        return shapes


def _meanings(symbol: str, known: Mapping[str, Any]) -> list[Any]:
    """What a symbol stands for, if that follows from those that are `known`."""
    try:
        return [known[symbol] if symbol in known else parse_size(symbol, known)]
    except GraphError:
        return []


def _as_name(symbol: str, axis: Axis) -> str:
    """The model's own name for a dimension, if a `Dim` may have it."""
    try:
        return Dim(symbol[:40], 1).name
    except InputError:
        word = re.sub(r"[^A-Za-z0-9]+", "_", axis[0][:40]).strip("_")
        return f"axis_{axis[1]}_of_{word}"


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
