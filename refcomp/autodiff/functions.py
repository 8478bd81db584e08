"""`grad`, `value_and_grad` and `vjp`: the pass, applied to a function.

The function is traced where it is called, as a part of the trace around it. So it may close over
traced values, and write to arrays, like any other code. The nodes that it has added are the forward
graph. The backward graph is added after them, and can be differentiated in its turn.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refcomp.autodiff.bodies import saving_carries
from refcomp.autodiff.kinks import pytorchs_kinks
from refcomp.autodiff.reverse import backward
from refcomp.autodiff.tape import Backward
from refcomp.autodiff.untraced import also_on_arrays
from refcomp.ir import Graph, TensorType, Value
from refcomp.ir.builder import source_line, user_frame
from refcomp.ir.errors import InputError
from refcomp.ir.types import is_float
from refcomp.tracing.carries import Tree
from refcomp.tracing.recording import current, refuse
from refcomp.tracing.trace import parameter_names
from refcomp.tracing.tracer import Tracer, cast, lift
from refcomp.tracing.trees import ARRAY, leaves

Function = Callable[..., Any]


def grad(fn: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """The function that returns the gradient of `fn`, whose result must be one float.

    Args:
        fn: NumPy code that can be traced. If it is compiled with `jit`, so is its gradient.
        argnums: The position of the argument to differentiate by, or a tuple of positions. That
            argument may nest floats in dicts, lists and tuples, and its gradient nests alike.
        has_aux: Whether `fn` returns `(loss, anything)`. The result is then `(gradient, anything)`.

    Examples:
        >>> import numpy as np, refcomp as rc
        >>> rc.grad(lambda x: (x**3).sum())(np.array([1.0, 2.0]))
        array([ 3., 12.])
    """
    return _transformed(fn, argnums, has_aux, with_value=False)


def value_and_grad(
    fn: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function:
    """Like `grad`, but the new function returns `(what fn returns, the gradient)`."""
    return _transformed(fn, argnums, has_aux, with_value=True)


def vjp(fn: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn(*primals)`, and its *pullback*: the vector-Jacobian product, as a function.

    The pullback takes a gradient that is shaped like the result, and returns a tuple with the
    gradient for each primal. With `has_aux`, what `fn` returns second comes back third.

    Examples:
        >>> import numpy as np, refcomp as rc
        >>> y, pullback = rc.vjp(lambda x: x * x, np.array([1.0, 2.0]))
        >>> pullback(np.array([1.0, 100.0]))
        (array([  2., 400.]),)
    """
    _require_function(fn)
    pullbacks = []

    @functools.wraps(fn, updated=())
    def forward(*primals: Any) -> Any:
        result, aux, pullback = _forward(fn, primals, {}, range(len(primals)), has_aux)
        pullbacks.append(pullback)
        return result, aux, pullback.residuals

    result, aux, residuals = also_on_arrays(forward, *primals)
    pullback = replace(pullbacks[-1], residuals=residuals)
    return (result, pullback, aux) if has_aux else (result, pullback)


def _transformed(fn: Function, argnums: Any, has_aux: bool, with_value: bool) -> Function:
    _require_function(fn)
    if hasattr(type(fn), "transformed"):  # see `Jitted`
        return fn.transformed(lambda plain: _transformed(plain, argnums, has_aux, with_value))  # type: ignore[attr-defined, no-any-return]
    try:
        argnums = (
            tuple(map(operator.index, argnums)) if np.ndim(argnums) else operator.index(argnums)
        )
    except TypeError:
        raise InputError(
            f"argnums must be a position or a tuple of them, not {argnums!r}"
        ) from None
    traced = _named_after(fn, functools.partial(_gradient, fn, argnums, has_aux, with_value))
    return _named_after(fn, functools.partial(also_on_arrays, traced))


def _named_after(fn: Function, new: Any) -> Function:
    functools.update_wrapper(new, fn, updated=())
    new.__name__ = f"d_{_title(fn)}"
    return new  # type: ignore[no-any-return]


def _title(fn: Function) -> str:
    return str(getattr(fn, "__name__", type(fn).__name__)).strip("<>")


def _require_function(fn: Any) -> None:
    if not callable(fn):
        hint = "; see rc.autodiff.gradient" if isinstance(fn, Graph) else ""
        raise InputError(f"only a function can be differentiated, not a {type(fn).__name__}{hint}")


def _gradient(
    fn: Function, argnums: Any, has_aux: bool, with_value: bool, /, *args: Any, **kwargs: Any
) -> Any:
    positions = argnums if isinstance(argnums, tuple) else (argnums,)
    if not all(-len(args) <= n < len(args) for n in positions):
        raise InputError(
            f"argnums is {argnums}, but {_title(fn)} got {len(args)} arguments by position. "
            "Pass what is differentiated by position, not by keyword."
        )
    positions = tuple(n % len(args) for n in positions)
    loss, aux, pullback = _forward(fn, args, kwargs, sorted(set(positions)), has_aux)
    if pullback.result.skeleton is not ARRAY or np.ndim(loss) or not pullback.types[0]:
        is_pair = isinstance(loss, tuple) and len(loss) == 2
        raise refuse(
            f"a gradient is of one float scalar, but {_title(fn)} returns "
            + pullback.result.outline,
            "Pass has_aux=True." if is_pair else "Return a float sum or mean, or use rc.vjp.",
        )
    found = dict(zip(sorted(set(positions)), pullback(1.0), strict=True))
    gradient = (
        tuple(map(found.get, positions)) if isinstance(argnums, tuple) else found[positions[0]]
    )
    if with_value:
        return ((loss, aux) if has_aux else loss), gradient
    return (gradient, aux) if has_aux else gradient


@dataclass(frozen=True, repr=False)
class Pullback:
    """From the gradient for a function's result, to those for its arguments."""

    backward: Backward
    residuals: list[Any]
    arguments: list[Tree]
    result: Tree
    types: list[TensorType | None]  # of each part of the result that is a float

    def __call__(self, gradient: Any) -> tuple[Any, ...]:
        return also_on_arrays(self._traced, gradient, self.residuals)  # type: ignore[no-any-return]

    def _traced(self, gradient: Any, residuals: list[Any]) -> tuple[Any, ...]:
        given = self.result.matching(gradient, "a result and its gradient differ in structure")
        seeds = []
        for name, wanted, seed in zip(self.result.names, self.types, given, strict=True):
            if wanted is not None:
                seeds.append(cast(seed, wanted.dtype))
                if seeds[-1].shape != wanted.shape:
                    raise refuse(f"{name} is {wanted}, but its gradient has shape {np.shape(seed)}")
        known = dict(zip(self.backward.residuals, residuals, strict=True))
        found = iter(self.backward(seeds, known.__getitem__))
        return tuple(argument.holding(found) for argument in self.arguments)


def _forward(
    fn: Function, args: Sequence[Any], kwargs: Any, positions: Sequence[int], has_aux: bool
) -> tuple[Any, Any, Pullback]:
    recording, names = current(), parameter_names(fn, len(args))
    trees = {n: _floats(args[n], names[n]) for n in positions}
    sources = {n: list(map(_Source, tree.names, tree.items)) for n, tree in trees.items()}
    every = [source for group in sources.values() for source in group]
    own = {n: tree.holding(source.tracer for source in sources[n]) for n, tree in trees.items()}
    recording.scopes[-1].has_gradients = True
    start = len(recording.builder.nodes)
    with pytorchs_kinks():
        returned = fn(*(own.get(n, x) for n, x in enumerate(args)), **kwargs)
    if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise refuse(f"with has_aux=True, {_title(fn)} must return a pair: (result, anything)")
    returned, aux = returned if has_aux else (returned, None)
    result = Tree.of(returned, "the result")
    # A node of its own keeps a loop whose result only the gradient needs from looking idle.
    parts = [
        _new_value(lift(x), "result") if isinstance(x, Tracer) else lift(x).value
        for x in result.items
    ]
    floats = [part for part in parts if is_float(part.dtype)]

    values = [source.value for source in every]
    graph = saving_carries(_added_since(start, values, floats, _title(fn)), values)
    recording.builder.replace_nodes(start, graph.nodes)
    labels = recording.final_names() | {source.value: source.name for source in every}
    back = backward(graph, values, floats, labels)
    for source in every:
        source.pass_writes_on(graph)
    residuals = [Tracer(recording, value) for value in back.residuals]
    types = [part.type if is_float(part.dtype) else None for part in parts]
    return returned, aux, Pullback(back, residuals, list(trees.values()), result, types)


def _floats(argument: Any, name: str) -> Tree:
    tree = Tree.of(argument, name)
    for path, leaf in leaves(tree.skeleton, name):
        if leaf is not ARRAY and leaf.value is not None:
            raise refuse(
                f"cannot differentiate by {path}, which is a {type(leaf.value).__name__}",
                "Keep the floats in dicts, lists and tuples, and the rest in another argument.",
            )
    for path, x in zip(tree.names, tree.items, strict=True):
        if not is_float(dtype := lift(x).dtype):
            raise refuse(
                f"cannot differentiate by {path}, whose dtype is {dtype}",
                "Make it a float, as in 2.0 or x.astype(np.float32), or choose another by argnums.",
            )
    return tree


def _new_value(x: Tracer, name: str) -> Value:
    """The same elements as a value that is never *known*, which Python could read as constants."""
    recording = current()
    origins = recording.origins or [source_line(user_frame())]
    return recording.builder.reshape(x.value, shape=x.shape, name=name, origins=origins)


class _Source:
    """An array to differentiate by, as a new value.

    Other ways to the same array must not count: the gradient of `lambda y: x * y` at `x` is `x`.
    """

    def __init__(self, name: str, given: Any) -> None:
        self.name, self._given, self._outer = name, given, lift(given)
        self._before, self._writes = self._outer.value, self._outer.memory.writes
        self.value = _new_value(self._outer, name)
        self.tracer = Tracer(current(), self.value, self._outer.read_only, self._outer.is_scalar)
        self.tracer.is_weak = self._outer.is_weak or type(given) is float
        self.tracer.memory.argument = name
        self.tracer.memory.order = self._outer.as_array().memory.order

    def pass_writes_on(self, graph: Graph) -> None:
        """If the function has written to it, the caller's array changes, as in NumPy."""
        is_written = self.tracer.memory.writes > 0
        is_read_outside = self._before in graph.users or self._outer.memory.value in graph.users
        if self._outer.memory.writes != self._writes or (is_written and is_read_outside):
            raise refuse(
                f"{self.name} is written to, and the function also reaches it by another name",
                "Differentiate by a copy of it.",
            )
        if is_written:
            np.copyto(self._given, self.tracer)


def _added_since(start: int, sources: list[Value], results: list[Value], name: str) -> Graph:
    """The trace's latest nodes as a graph, whose inputs are whatever they read from before."""
    nodes = current().builder.nodes[start:]
    made = {node.result for node in nodes}
    read = [*sources, *(operand for node in nodes for operand in node.operands)]
    inputs = dict.fromkeys(x for x in read if x not in made and x.data is None)
    return Graph(tuple(inputs), nodes, tuple(results), name)
