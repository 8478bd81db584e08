"""Importing a model for one call, with as many of its symbolic axes dynamic as it allows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

import onnx

from refcomp.ir import Graph
from refcomp.ir.errors import InputError, RefcompError
from refcomp.ir.lengths import check, lengths_of, requirements
from refcomp.ir.types import Array, Shape
from refcomp.onnx.folding import NeedsValues
from refcomp.onnx.importer import import_model
from refcomp.onnx.symbols import Guess, Symbols

MOST_REMEMBERED = 1024  # sets of shapes for which a graph's answer is kept


class Generaliser:
    """It remembers which choices of dimensions the model refused, and tries each only once."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model, self._symbols = model, Symbols(model)
        self._refused: dict[Hashable, str] = {}  # each choice, with the import's message
        self.obstacle = ""
        """Why the latest graph could not have all its dimensions, if that is so."""

    def graph_for(self, arrays: Mapping[str, Array], values: Mapping[str, Array]) -> Graph:
        """A graph that takes `arrays`. The inputs in `values` become constants."""
        shapes = {name: array.shape for name, array in arrays.items()}
        constants = {name: array.shape for name, array in values.items()}
        refused = dict(self._refused)

        def attempt(guess: Guess, dynamic: Sequence[str]) -> Graph | None:
            if (choice := _choice(guess, dynamic)) in refused:
                return None
            general = self._symbols.shapes(guess, arrays, dynamic)
            try:
                graph = import_model(self._model, general | constants, values=values)
            except NeedsValues:
                raise
            except RefcompError as error:
                refused[choice] = str(error).splitlines()[0]
                return None
            return graph if takes(graph)(shapes) else None

        graph = _most_dynamic(guesses := self._symbols.guesses(shapes), attempt)
        if graph is None:
            graph = import_model(self._model, shapes | constants, values=values)
        self._refused = refused  # only now is it clear that the call was not at fault
        self.obstacle = "".join(refused.get(_choice(x, x.lengths), "") for x in guesses[-1:])
        return graph


def _choice(guess: Guess, dynamic: Iterable[str]) -> Hashable:
    return *guess.sizes.items(), *dynamic


def _most_dynamic(
    guesses: Sequence[Guess], attempt: Callable[[Guess, Sequence[str]], Graph | None]
) -> Graph | None:
    """All the dimensions of some guess, or else those that can be added one at a time."""
    for guess in guesses:
        if (graph := attempt(guess, list(guess.lengths))) is not None:
            return graph
    best, most = None, 0
    for guess in guesses:
        dynamic: list[str] = []
        for name in guess.lengths:
            if (graph := attempt(guess, [*dynamic, name])) is not None:
                dynamic.append(name)
                if len(dynamic) > most:
                    best, most = graph, len(dynamic)
    return best


def takes(graph: Graph) -> Callable[[Mapping[str, Shape]], bool]:
    """A test of whether inputs of these shapes fit the graph, and meet its requirements."""
    inputs, needed = graph.inputs, requirements(graph)

    @functools.lru_cache(MOST_REMEMBERED)
    def fit(*shapes: Shape) -> bool:
        try:
            check(needed, lengths_of(inputs, shapes))
        except InputError:
            return False
        return True

    return lambda shapes: fit(*(shapes[value.name] for value in inputs))
