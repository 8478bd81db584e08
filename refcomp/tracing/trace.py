"""Running a function on tracers, to get its graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from refcomp.ir import Builder, Graph, TensorType
from refcomp.ir.builder import Names
from refcomp.ir.errors import TraceError, Unsupported
from refcomp.ir.types import order_of
from refcomp.tracing.recording import ACTIVE, Recording
from refcomp.tracing.tracer import Tracer, cast, lift
from refcomp.tracing.trees import ARRAY, Branch, Static, flatten, paths, unflatten


def trace(fn: Callable[..., Any], /, *examples: Any, **keyword_examples: Any) -> Graph:
    """The graph of `fn`, for arrays of the examples' shapes, dtypes and orders.

    Nothing is optimised. Arrays among the arguments, however nested, become inputs. Other
    arguments are fixed, and arrays that `fn` closes over are copied as constants.
    """
    return trace_call(fn, examples, keyword_examples)[0]


def trace_call(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Graph, Any]:
    """The graph, and the skeleton that puts its outputs back into what `fn` returned."""
    arrays: list[Any] = []
    skeleton = flatten((tuple(args), dict(kwargs)), arrays)
    positional, by_keyword = skeleton.children
    named = zip(_parameter_names(fn, len(args)), positional.children, strict=True)
    names = [path for name, child in named for path in paths(child, name)] + list(paths(by_keyword))
    title = getattr(fn, "__name__", "main").strip("<>")
    with Recording(Builder(title)).active() as recording:
        tracers = [_input(recording, *pair) for pair in zip(names, arrays, strict=True)]
        traced_args, traced_kwargs = unflatten(skeleton, iter(tracers))
        try:
            returned = fn(*traced_args, **traced_kwargs)
        except ValueError as error:  # NumPy wraps what it gets from `plain[0] = traced`
            raise error.__cause__ if isinstance(error.__cause__, TraceError) else error from None
        after: list[Any] = []
        if flatten((traced_args, traced_kwargs), after) != skeleton or any(
            old is not new for old, new in zip(tracers, after, strict=True)
        ):
            raise TraceError(
                f"{title} changes a dict or list that it was given, which a compiled call cannot "
                "repeat.\n  Build a new one, and return it."
            )
        results: list[Any] = []
        shape = flatten(returned, results)
        _require_plain(shape, title)
        outputs = [lift(result).value for result in results]
        taken = Names(names)
        labels = [f"out_{p}" if p[:1].isdigit() else p or "out" for p in paths(shape)]
        return recording.finish(outputs, [taken.fresh(label) for label in labels]), shape


def asarray(array: Any, dtype: Any = None) -> Any:
    """`np.asarray` for traced code: inside a trace, the result is traced.

    Use it to index a plain array with traced indices, `rc.asarray(W)[ids]`, or to assign traced
    values into one, `out = rc.asarray(np.zeros(n))`. Outside a trace it is `np.asarray`.
    """
    if ACTIVE.get() is None:
        return np.asarray(array, dtype)
    return lift(array) if dtype is None else cast(array, dtype)


def _input(recording: Recording, name: str, example: Any) -> Tracer:
    if isinstance(example, np.ma.MaskedArray | np.matrix):
        raise TraceError(f"argument {name} is a {type(example).__name__}; pass a plain array")
    try:
        type_ = TensorType.of(example)
    except Unsupported as error:
        raise Unsupported(f"argument {name}: {error}") from None
    value = recording.builder.input(name, type_.shape, type_.dtype, order_of(np.asarray(example)))
    immutable = isinstance(example, np.generic)
    return Tracer(recording, value, read_only="" if immutable else f"the input {name}")


def _parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[n] if n < len(names) else f"arg{n}" for n in range(count)]


def _require_plain(skeleton: Any, title: str) -> None:
    """Another kind of object could hide traced arrays, which would then leak out."""
    if isinstance(skeleton, Branch):
        for child in skeleton.children:
            _require_plain(child, title)
    elif skeleton is not ARRAY:
        assert isinstance(skeleton, Static)
        if not isinstance(skeleton.value, int | float | str | np.dtype | None):
            raise TraceError(
                f"{title} returns a {type(skeleton.value).__name__}.\n"
                "  Return arrays and numbers, in dicts, lists and tuples."
            )
