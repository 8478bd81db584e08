"""`scan`, `while_loop` and `cond` on plain arrays: the Python that they stand for.

They keep the rules of the traced ones, so that a function gives one result with `jit` and without.
So a function only ever writes to arrays of its own, and a carry keeps its shape and dtype.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from refcomp.tracing.carries import Tree, kind_of, next_kinds
from refcomp.tracing.recording import refuse
from refcomp.tracing.trees import flatten, unflatten

CHANGED_CARRY = "the carry enters and leaves the loop's body with different structures"


def scan(step: Callable[..., Any], carry: Tree, xs: Tree, trips: int) -> tuple[Any, Any]:
    carries, arrays = list(map(_copied, carry.items)), list(map(_read_only, xs.items))
    if trips == 0:  # one trip on zeros shows the shapes of what is stacked
        zeros = [np.zeros(x.shape[1:], x.dtype)[()] for x in arrays]
        with np.errstate(all="ignore"):
            new, y = as_pair(step(carry.holding(map(_copied, carries)), xs.holding(zeros)))
        first = Tree.of(y, "y")
        return carry.holding(carries), first.holding(_stacks(first, 0))
    for trip in range(trips):
        new, y = as_pair(step(carry.holding(carries), xs.holding(x[trip] for x in arrays)))
        if trip == 0:
            first = Tree.of(y, "y")
            stacks = _stacks(first, trips)
        rows = first.matching(y, "two trips return a y of different structures")
        for n, row in enumerate(rows):
            if trip == 1:  # the first trip may have seen a carry that had yet to settle
                stacks[n] = stacks[n].astype(np.asarray(row).dtype, copy=False)
            stacks[n][trip] = row
        carries = _handed_on(carry, carries, new)
    return carry.holding(carries), first.holding(stacks)


def while_loop(condition: Callable[..., Any], body: Callable[..., Any], carry: Tree) -> Any:
    carries = list(map(_copied, carry.items))
    while _is_true(condition(carry.holding(map(_read_only, carries))), "the loop's condition"):
        carries = _handed_on(carry, carries, body(carry.holding(carries)))
    return carry.holding(carries)


def cond(
    predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], operands: Any
) -> Any:
    arrays: list[Any] = []
    skeleton = flatten(operands, arrays)
    chosen = if_true if _is_true(predicate, "the predicate") else if_false
    result = Tree.of(chosen(*unflatten(skeleton, map(_copied, arrays))), "")
    return result.holding(map(_copied, result.items))


def as_pair(returned: Any) -> Sequence[Any]:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise refuse(
            f"step must return a pair, (carry, y), not {Tree.of(returned, '').outline}",
            "With nothing to stack, return (carry, None).",
        )
    return returned


def require_one_element(x: Any, what: str) -> None:
    if x is None or callable(x) or np.size(x) != 1:
        raise refuse(
            f"{what} must be one true or false value, not {Tree.of(x, '').outline}",
            "Reduce an array with .any() or .all(), or choose by element with np.where.",
        )


def _is_true(x: Any, what: str) -> bool:
    require_one_element(x, what)
    return bool(x)


def _stacks(rows: Tree, trips: int) -> list[Any]:
    rows.require_only_arrays("the y that step returns")
    return [np.empty((trips, *np.shape(row)), np.asarray(row).dtype) for row in rows.items]


def _handed_on(carry: Tree, old: list[Any], returned: Any) -> list[Any]:
    """The next carries. One that was written in place is kept, and any other array is copied."""
    items = carry.matching(returned, CHANGED_CARRY)
    kinds = next_kinds(carry, [kind_of(item) for item in old], items)
    free, new = {id(item) for item in old}, []
    for item, kind in zip(items, kinds, strict=True):
        if kind.is_weak:
            new.append(kind.dtype.type(item).item())
        elif kind.is_scalar:
            new.append(kind.dtype.type(item))
        else:
            new.append(np.array(item, kind.dtype, copy=None if id(item) in free else True))
            free.discard(id(item))
    return new


def _copied(x: Any) -> Any:
    return np.array(x) if isinstance(x, np.ndarray) else x


def _read_only(x: Any) -> Any:
    if not isinstance(x, np.ndarray):
        return x
    view = x.view()
    view.flags.writeable = False
    return view
