"""Running a function on tracers, to get its graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from refcomp.extras import TORCH_ADVICE, is_torch_module
from refcomp.ir import Builder, Graph, TensorType
from refcomp.ir.errors import TraceError, Unsupported
from refcomp.ir.names import Names
from refcomp.ir.sharing import same_bits
from refcomp.ir.types import order_of
from refcomp.tracing.adopted import warn_if_alive
from refcomp.tracing.advice import NO_METHOD_OUT
from refcomp.tracing.effects import Effects
from refcomp.tracing.orders import dense_order
from refcomp.tracing.recording import ACTIVE, Recording, warn_of_other_rules
from refcomp.tracing.sizes import SIZES
from refcomp.tracing.tracer import Tracer, cast, lift
from refcomp.tracing.trees import ARRAY, exact, flatten, leaves, paths, unflatten


def trace(fn: Callable[..., Any], /, *examples: Any, **keyword_examples: Any) -> Graph:
    """The graph of `fn`, for arrays of the examples' shapes, dtypes and orders.

    Nothing is optimised. Arrays among the arguments, however nested, become inputs. Other
    arguments are fixed, and arrays that `fn` closes over are copied as constants. An example may
    also be a `TensorType`, whose shape may hold a `Dim`.

    If `fn` writes to an argument `x`, the graph has one more result: its final value, `x_after`.
    That comes after the others, unless `fn` itself returns `x`.
    """
    return Call(fn, examples, keyword_examples, (TensorType,)).trace().graph


class Traced(NamedTuple):
    graph: Graph
    returned: Any  # the skeleton that puts the graph's outputs back into what was returned
    changed: set[Hashable]  # the places outside the graph that the function wrote to
    writes: dict[str, str]  # from an output's name, to the input whose final value it is


class Call:
    """A function and its arguments, sorted into the arrays and the rest, all by name."""

    def __init__(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        also_arrays: tuple[type, ...] = (),
    ) -> None:
        self.fn, self.has_gradients = fn, False
        self.title = getattr(fn, "__name__", "main").strip("<>")
        arrays: list[Any] = []
        self._skeleton = flatten((tuple(args), dict(kwargs)), arrays, also_arrays)
        positional, by_keyword = self._skeleton.children
        named = zip(parameter_names(fn, len(args)), positional.children, strict=True)
        found = [leaf for name, child in named for leaf in leaves(child, name)]
        found += leaves(by_keyword)
        self.arrays = list(zip([path for path, x in found if x is ARRAY], arrays, strict=True))
        self.others = {path: leaf.value for path, leaf in found if leaf is not ARRAY}
        self.types: dict[int, TensorType] = {}
        """By position among the arrays, the types to trace with in place of their own."""

    def trace(self) -> Traced:
        """Record the function, and warn of what it did that its graph will not do again."""
        effects = Effects(self.title, self.fn, self.others)
        recording = Recording(Builder(self.title))
        try:
            graph, returned, writes = self._record(recording)
        except Exception as error:
            if not is_torch_module(self.fn):
                raise
            problem = "a PyTorch module cannot be traced as a NumPy function"
            raise TraceError(f"{problem}.\n  {TORCH_ADVICE}") from error
        self.has_gradients = recording.has_gradients
        warn_if_alive(recording.adopted.release())
        changed = effects.report()
        if effects.may_make_generator and not effects.found:
            again, *_ = self._record(Recording(Builder(self.title)))
            if not _same_constants(again, graph):
                effects.report_random_numbers("a generator that has no seed")
        return Traced(graph, returned, changed, writes)

    def trace_for_one_call(self) -> tuple[Graph, Any, dict[str, str]]:
        """The graph, skeleton and writes. It will run once, so no side effect is out of place."""
        return self._record(Recording(Builder(self.title)))

    def _record(self, recording: Recording) -> tuple[Graph, Any, dict[str, str]]:
        with recording.active():
            tracers = [
                _input(recording, name, array, self.types.get(position))
                for position, (name, array) in enumerate(self.arrays)
            ]
            args, kwargs = unflatten(self._skeleton, iter(tracers))
            containers = _containers((args, kwargs))
            inputs = [tracer.value for tracer in tracers]
            try:
                returned = self.fn(*args, **kwargs)
            except ValueError as error:  # NumPy wraps what it gets from `plain[0] = traced`
                cause = error.__cause__
                raise cause if isinstance(cause, TraceError) else error from None
            except TypeError as error:  # a plain array's method never asks its `out=`
                if str(error) != "output must be an array":
                    raise
                raise TraceError("{}.\n  {}".format(*NO_METHOD_OUT)) from error
            if _containers((args, kwargs)) != containers:
                raise TraceError(
                    f"{self.title} changes a dict or list that it was given, which a compiled call "
                    "cannot repeat.\n  Write into its arrays, as with d[key][...] = new. "
                    "Or build a new one, and return it."
                )
            results: list[Any] = []
            skeleton = flatten(returned, results, SIZES)
            _require_plain(skeleton, self.title)
            labels = [f"out_{p}" if p[:1].isdigit() else p or "out" for p in paths(skeleton)]
            written = {}  # from a position among the results, to the input
            for tracer, first, (_, example) in zip(tracers, inputs, self.arrays, strict=True):
                if tracer.value is not first:
                    _require_not_closed_over(first.name, example, recording)
                    at = next((n for n, x in enumerate(results) if x is tracer), len(results))
                    results[at : at + 1], labels[at : at + 1] = [tracer], [f"{first.name}_after"]
                    written[at] = first.name
            taken = Names(value.name for value in inputs)
            names = [taken.fresh(label) for label in labels]
            graph = recording.finish([lift(result).value for result in results], names)
            return graph, skeleton, {names[at]: name for at, name in written.items()}


def asarray(array: Any, dtype: Any = None) -> Any:
    """`np.asarray` for traced code: inside a trace, the result is traced.

    Use it to index a plain array with traced indices, `rc.asarray(W)[ids]`, or to assign traced
    values into a new one, `out = rc.asarray(np.zeros(n))`. A write never reaches the plain array,
    so state must be passed in as an argument. Outside a trace it is `np.asarray`.
    """
    recording = ACTIVE.get()
    if recording is None:
        return np.asarray(array, dtype)
    tracer = lift(array) if dtype is None else cast(array, dtype)
    if isinstance(array, np.ndarray) and tracer.dtype == array.dtype:
        if recording.adopted.tracer_for(array) is None:
            recording.adopted.add(array, tracer)
        return tracer
    return tracer.as_array() if tracer.is_scalar else tracer


def _input(recording: Recording, name: str, example: Any, declared: TensorType | None) -> Tracer:
    if isinstance(example, np.ma.MaskedArray | np.matrix):
        raise TraceError(f"argument {name} is a {type(example).__name__}; pass a plain array")
    warn_of_other_rules(example)
    declared = example if isinstance(example, TensorType) else declared
    if declared and (declared.is_dynamic or declared is example):
        tracer = Tracer(recording, recording.builder.input(name, declared.shape, declared.dtype))
        tracer.memory.argument = tracer.value.name
        # One program takes dynamic arrays with gaps and without, so their strides are not certain.
        tracer.memory.order = None if declared.is_dynamic else tracer.memory.assumed_order
        return tracer
    try:
        type_ = TensorType.of(example)
    except Unsupported as error:
        raise Unsupported(f"argument {name}: {error}") from None
    value = recording.builder.input(name, type_.shape, type_.dtype, order_of(np.asarray(example)))
    if isinstance(example, np.generic):
        return Tracer(recording, value, is_scalar=True)
    tracer = Tracer(recording, value)
    tracer.memory.argument, tracer.memory.order = value.name, dense_order(np.asarray(example))
    return tracer


def _require_not_closed_over(name: str, example: Any, recording: Recording) -> None:
    if isinstance(example, np.ndarray):
        for array in recording.captured_arrays:
            if np.shares_memory(array, example):
                raise TraceError(
                    f"the argument {name} is written to, and the function also closes over that "
                    "array, as a constant that would not see the write.\n"
                    f"  Use only {name} inside the function."
                )


def _containers(tree: Any) -> Any:
    """What a tree's dicts and lists hold. Tracers, and objects with state, count by identity."""
    if isinstance(tree, list | tuple):
        return [_containers(child) for child in tree]
    if isinstance(tree, Mapping):
        return [(key, _containers(child)) for key, child in tree.items()]
    return exact(tree) if isinstance(tree, int | float | str) else id(tree)


def _same_constants(a: Graph, b: Graph) -> bool:
    left, right = ([np.asarray(value.data) for value in graph.constants] for graph in (a, b))
    return len(left) == len(right) and all(map(same_bits, left, right))


def parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[n] if n < len(names) else f"arg{n}" for n in range(count)]


def _require_plain(skeleton: Any, title: str) -> None:
    """Another kind of object could hide traced arrays, which would then leak out."""
    for _, leaf in leaves(skeleton):
        if leaf is not ARRAY and not isinstance(leaf.value, int | float | str | np.dtype | None):
            raise TraceError(
                f"{title} returns a {type(leaf.value).__name__}.\n"
                "  Return arrays and numbers, in dicts, lists and tuples."
            )
