"""`scan`, `while_loop` and `cond`: loops and branches that stay loops and branches in the graph.

A Python loop is traced trip by trip, so the graph grows with it. These trace their function once,
as a *body*, in a recording of its own. A traced value that the function closes over becomes one
more input of the body. Outside a trace they run on plain arrays; see `plain_control.py`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.ir import Graph, Value
from refcomp.ir.names import Names
from refcomp.ir.sizes import highest
from refcomp.ops.control import COND, PROJECT, SCAN, WHILE_LOOP
from refcomp.tracing import plain_control
from refcomp.tracing.adopted import warn_if_alive
from refcomp.tracing.carries import Kind, Tree, common_kind, kind_of, next_kinds
from refcomp.tracing.effects import Effects
from refcomp.tracing.extents import as_extent
from refcomp.tracing.plain_control import CHANGED_CARRY, as_pair, require_one_element
from refcomp.tracing.recording import ACTIVE, Recording, current, refuse
from refcomp.tracing.tracer import Tracer, cast, lift, reshape
from refcomp.tracing.trees import flatten, unflatten


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    carry: Any,
    xs: Any = None,
    length: int | None = None,
) -> tuple[Any, Any]:
    """A loop over the rows of `xs`, or of `length` trips. It returns the last carry and every `y`.

    `step(carry, x)` returns `(carry, y)`. Each of `carry`, `xs` and `y` may be an array, None, or
    dicts, lists and tuples of arrays. The `y`s come back stacked. `step` gets a carry of its own,
    which it may write to.

    Examples:
        >>> import numpy as np, refcomp as rc
        >>> total, before = rc.scan(lambda total, x: (total + x, total), 0, np.array([1, 2, 3]))
        >>> int(total), before
        (6, array([0, 1, 3]))
    """
    names = _parameter_names(step, "carry", "x")
    xs = np.arange(xs.start, xs.stop, xs.step) if isinstance(xs, range) else xs
    carried, scanned = _carry_tree(carry, names[0]), Tree.of(xs, names[1])
    trips = _trips(scanned, length)
    if ACTIVE.get() is None:
        return plain_control.scan(step, carried, scanned, trips)
    rows = [Kind(x.shape[1:], x.dtype, is_scalar=x.ndim == 1) for x in scanned.items]
    kinds, before = [kind_of(item) for item in carried.items], None
    while kinds != before:  # once, unless a Python number has yet to settle
        with _body(step, "step") as body:
            carries = _inputs(body, carried.names, kinds)
            x = _inputs(body, scanned.names, rows, "a row of the array that is scanned")
            new, y = as_pair(step(carried.holding(carries), scanned.holding(x)))
            returned, stacked = carried.matching(new, CHANGED_CARRY), Tree.of(y, "y")
            stacked.require_only_arrays("the y that step returns")
            before, kinds = kinds, next_kinds(carried, kinds, returned)
            graph = body.finish([*_values(returned, kinds), *_values(stacked.items)])
    operands = [*_values(carried.items, kinds), *_values(scanned.items), *body.captures]
    attrs = {"body": graph, "carries": len(kinds), "scanned": len(rows), "length": trips}
    results = _project(current().emit(SCAN, operands, attrs), kinds, len(graph.outputs))
    return carried.holding(results), stacked.holding(results[len(kinds) :])


def while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], carry: Any) -> Any:
    """Replace `carry` by `body(carry)` for as long as `condition(carry)` is true, and return it.

    `body` gets a carry of its own, which it may write to.

    Examples:
        >>> import refcomp as rc
        >>> rc.while_loop(lambda n: n < 100, lambda n: 2 * n, 1)
        128
    """
    carried = _carry_tree(carry, _parameter_names(body, "carry")[0])
    if ACTIVE.get() is None:
        return plain_control.while_loop(condition, body, carried)

    def test(values: Sequence[Value]) -> Value:
        tracers = [_tracer(v, kind, "a carry") for v, kind in zip(values, kinds, strict=True)]
        return _flag(condition(carried.holding(tracers)), "the loop's condition")

    kinds, before = [kind_of(item) for item in carried.items], None
    while kinds != before:
        with _body(body, "body") as trip:
            trip.builder.input("again", (), bool)
            new = body(carried.holding(_inputs(trip, carried.names, kinds)))
            returned = carried.matching(new, CHANGED_CARRY)
            before, kinds = kinds, next_kinds(carried, kinds, returned)
            values = _values(returned, kinds)
            graph = trip.finish([test(values), *values])
    first = _values(carried.items, kinds)
    loop = current().emit(WHILE_LOOP, [test(first), *first, *trip.captures], {"body": graph})
    return carried.holding(_tracer(_part(loop, n), kind) for n, kind in enumerate(kinds, 1))


def cond(
    predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """`if_true(*operands)` or `if_false(*operands)`. Unlike with `np.where`, only one of them runs.

    Both must return the same structure, shapes and dtypes. Each gets operands of its own.

    Examples:
        >>> import numpy as np, refcomp as rc
        >>> x = np.array([3.0, 4.0])
        >>> rc.cond(x.sum() > 1, lambda x: x / x.sum(), lambda x: x, x).round(2)
        array([0.43, 0.57])
    """
    if ACTIVE.get() is None:
        return plain_control.cond(predicate, if_true, if_false, operands)
    flag, arrays = _flag(predicate, "the predicate"), list[Any]()
    skeleton = flatten(operands, arrays)
    with _body(if_true, "if_true") as first:
        result = Tree.of(if_true(*unflatten(skeleton, map(_own, arrays))), "the result")
        result.require_only_arrays("what if_true returns")
    with _body(if_false, "if_false") as second:
        other = if_false(*unflatten(skeleton, map(_own, arrays)))
        others = result.matching(other, "the branches return different structures")
    kinds = list(map(_either_kind, result.names, result.items, others))
    with first.active():
        graphs = [first.finish(_values(result.items, kinds))]
    with second.active():
        graphs.append(second.finish(_values(others, kinds)))
    captures = list({**first.captures, **second.captures})
    bodies = {
        "if_true": _taking(graphs[0], first, captures),
        "if_false": _taking(graphs[1], second, captures),
    }
    branch = current().emit(COND, [flag, *captures], bodies)
    return result.holding(_project(branch, kinds, len(kinds)))


@contextmanager
def _body(function: Callable[..., Any], role: str) -> Iterator[Recording]:
    """Record a body, and warn of what its function did that the other trips will not."""
    if not callable(function):
        raise refuse(f"{role} must be a function, not a {type(function).__name__}")
    title = getattr(function, "__name__", "")
    title, outer = title if title.isidentifier() else role, current()
    effects = Effects(title, function, {})
    with outer.nested(title).active() as recording:
        yield recording
    warn_if_alive(recording.adopted.release())
    effects.report()


def _carry_tree(carry: Any, name: str) -> Tree:
    tree = Tree.of(carry, name)
    tree.require_only_arrays("the carry")
    return tree


def _trips(scanned: Tree, length: Any) -> Any:
    scanned.require_only_arrays("xs")
    lengths = {} if length is None else {"length": as_extent(length)}
    for name, x in zip(scanned.names, scanned.items, strict=True):
        if not np.ndim(x):
            raise refuse(
                "xs holds a number, which has no rows to scan",
                "Make a list of numbers into an array. Give a number of trips as length=.",
            )
        lengths[name] = x.shape[0]
    if len(set(lengths.values())) != 1 or highest(*set(lengths.values())) < 0:
        found = ", ".join(f"{name} is {count}" for name, count in lengths.items())
        raise refuse(f"scan needs one length from 0 up, but {found or 'it has no xs or length'}")
    return next(iter(lengths.values()))


def _parameter_names(function: Callable[..., Any], *defaults: str) -> list[str]:
    try:
        names = list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        names = []
    return [*names, *defaults[len(names) :]]


def _inputs(
    body: Recording, names: Sequence[str], kinds: Sequence[Kind], read_only: str = ""
) -> list[Tracer]:
    return [
        _tracer(body.builder.input(name, kind.shape, kind.dtype), kind, read_only)
        for name, kind in zip(names, kinds, strict=True)
    ]


def _tracer(value: Value, kind: Kind, read_only: str = "") -> Tracer:
    tracer = Tracer(current(), value, read_only, kind.is_scalar)
    tracer.is_weak = kind.is_weak
    return tracer


def _own(x: Any) -> Tracer:
    return _tracer(lift(x).value, kind_of(x))


def _values(items: Sequence[Any], kinds: Sequence[Kind] | None = None) -> list[Value]:
    kinds = kinds or [kind_of(item) for item in items]
    return [cast(item, kind.dtype).value for item, kind in zip(items, kinds, strict=True)]


def _flag(x: Any, what: str) -> Value:
    require_one_element(x, what)
    return reshape(cast(x, bool), ()).value


def _part(results: Value, index: int) -> Value:
    return current().emit(PROJECT, [results], {"index": index})


def _project(results: Value, kinds: Sequence[Kind], count: int) -> list[Tracer]:
    """A tracer for each of `count` results. Those that have no kind are arrays."""
    parts = [_part(results, index) for index in range(count)]
    known = [_tracer(part, kind) for part, kind in zip(parts, kinds, strict=False)]
    return known + [Tracer(current(), part) for part in parts[len(kinds) :]]


def _either_kind(name: str, first: Any, second: Any) -> Kind:
    a, b = kind_of(first), kind_of(second)
    if (common := common_kind(a, b) or common_kind(b, a)) is None:
        raise refuse(
            f"{name} is {a} in one branch and {b} in the other",
            "Both branches must return the same shapes and dtypes.",
        )
    return common


def _taking(graph: Graph, body: Recording, captures: Sequence[Value]) -> Graph:
    """A branch with an input for each capture of either branch, used or not."""
    names = Names(value.name for value in graph.values)
    inputs = [body.captures.get(x) or Value(names.fresh(x.name), x.type) for x in captures]
    return replace(graph, inputs=tuple(inputs))
