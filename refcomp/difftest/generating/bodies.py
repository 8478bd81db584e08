"""Random loops and branches. A body is a draft of its own, and its new inputs become captures.

Every loop ends: a scan has a length, and a while loop counts its trips, whatever else may stop it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from refcomp.difftest.generating.draft import Draft, TooLarge
from refcomp.difftest.judging.verdict import live_part
from refcomp.ir import Graph, Value
from refcomp.ir.types import Array, TupleType
from refcomp.ops.control import COND, PROJECT, SCAN

MOST_NESTED = 2
LENGTHS = (0, 1, 2, 2, 3, 3, 4, 5, 7)
Grow: TypeAlias = Callable[[Draft], bool]
Made: TypeAlias = tuple[list[Value], dict[str, Any]]


def add_control(d: Draft, op: str, grow: Grow) -> None:
    """Add a loop or a branch, and a projection of each of its results."""
    if d.depth == MOST_NESTED:
        raise TooLarge
    carries = [d.operand(op) for _ in range(d.rng.choice([1, 1, 2, 3]))]
    captures = d.rng.sample(d.pool, min(len(d.pool), d.rng.randint(0, 2)))
    operands, attrs = {SCAN: _scan, COND: _cond}.get(op, _while_loop)(d, carries, captures, grow)
    control = d.add(op, *operands, **attrs)
    assert isinstance(control.type, TupleType)
    results = [d.add(PROJECT, control, index=n) for n in range(len(control.type.parts))]
    d.made += results
    d.pool += [v for v in (*carries, *results) if v.data is None and v not in d.pool]


def _scan(d: Draft, carries: list[Value], captures: list[Value], grow: Grow) -> Made:
    rng, length = d.rng, d.rng.choice(LENGTHS)
    scanned = [v for v in d.pool if v.ndim and 0 < v.shape[0] < 10 and rng.random() < 0.4][:1]
    length = scanned[0].shape[0] if scanned else length
    if length and rng.random() < 0.5:
        scanned.append(d.fresh((length, *carries[0].shape), carries[0].dtype, 0.2))
    rows = [d.data[x][0, ...] for x in scanned]
    body = _Body(d, [*(d.data[x] for x in carries), *rows, *(d.data[x] for x in captures)], grow)
    stacked = rng.choices(body.draft.made or body.given, k=rng.choice([0, 1, 1, 2]))
    graph, more = body.finish([*body.following(body.given[: len(carries)]), *stacked])
    counts = {"carries": len(carries), "scanned": len(scanned), "length": length}
    return [*carries, *scanned, *captures, *more], {"body": graph, **counts}


def _while_loop(d: Draft, carries: list[Value], captures: list[Value], grow: Grow) -> Made:
    flag = d.given(np.array(d.rng.random() < 0.9), 0.5)
    left = d.given(np.array(d.rng.randint(1, 5)), 0.5)
    body = _Body(d, [d.data[x] for x in (flag, left, *carries, *captures)], grow, hidden=2)
    inner = body.draft
    fewer = inner.add("subtract", body.given[1], inner.given(np.array(1), 1))
    again = inner.add("greater", fewer, inner.given(np.array(0), 1))
    if d.rng.random() < 0.4:
        again = inner.add("bitwise_and", again, _predicate(inner))
    graph, more = body.finish([again, fewer, *body.following(body.given[2 : 2 + len(carries)])])
    return [flag, left, *carries, *captures, *more], {"body": graph}


def _cond(d: Draft, carries: list[Value], captures: list[Value], grow: Grow) -> Made:
    predicate, operands, branches = _predicate(d), [*carries, *captures], []
    for _ in range(2):
        body = _Body(d, [d.data[x] for x in operands], grow)
        graph, more = body.finish(body.following(body.given[: len(carries)]))
        branches.append(graph)
        operands += more
    first, second = branches  # the first must also take what only the second reads
    unread = [Value(f"unread{n}", x.type) for n, x in enumerate(operands[len(first.inputs) :])]
    first = replace(first, inputs=(*first.inputs, *unread))
    return [predicate, *operands], {"if_true": first, "if_false": second}


def _predicate(d: Draft) -> Value:
    """Usually a test of one element that the graph has computed."""
    filled = [v for v in d.pool if v.size]
    if not filled or d.rng.random() < 0.3:
        return d.given(np.array(d.rng.random() < 0.6), 0.1)
    x = d.rng.choice(filled)
    start = [d.rng.randrange(n) for n in x.shape]
    element = d.add("slice", x, start=start, step=[1] * x.ndim, shape=[1] * x.ndim)
    return d.add("less", d.add("reshape", element, shape=()), d.number(x.dtype))


class _Body:
    """A few random nodes over inputs that hold these arrays. The `hidden` first ones go unused."""

    def __init__(self, outer: Draft, arrays: Sequence[Array], grow: Grow, hidden: int = 0) -> None:
        self.outer, self.draft = outer, Draft(outer.rng, outer.ops, outer.dtypes)
        d = self.draft
        d.room, d.edge_share, d.empty = outer.room, outer.edge_share, outer.empty
        d.depth = outer.depth + 1
        self.given = [d.given(array, 0) for array in arrays]
        d.pool += reversed(self.given[hidden:])
        for _ in range(d.rng.choice([1, 2, 2, 3, 4])):
            any(grow(d) for _ in range(10))

    def following(self, carries: Sequence[Value]) -> list[Value]:
        """A next value for each carry: one of its type, or else itself plus an element of one."""
        d, results = self.draft, list[Value]()
        for carry in carries:
            fitting = [v for v in d.made if v.type == carry.type and v not in results]
            others = [v for v in d.made if v.size]
            if fitting and d.rng.random() < 0.85:
                results.append(fitting[-1])
            elif others and d.rng.random() < 0.7:
                x = others[-1]
                flat = d.add("reshape", x, shape=[x.size])
                element = d.add("take", flat, d.given(np.array(d.rng.randrange(x.size)), 1), axis=0)
                results.append(d.add("add", carry, d.add("cast", element, dtype=carry.dtype.name)))
            else:
                results.append(d.rng.choice([v for v in d.pool if v.type == carry.type]))
        return results

    def finish(self, outputs: Sequence[Value]) -> tuple[Graph, list[Value]]:
        """The body, and the values outside it that it has come to capture."""
        graph = live_part(self.draft.builder.build(*outputs))
        new = [x for x in graph.inputs[len(self.given) :] if graph.users[x] or x in outputs]
        graph = replace(graph, inputs=(*self.given, *new), name="body", orders={})
        return graph, [self.outer.given(self.draft.data[x], 0.2) for x in new]
