"""If, Loop and Scan, as `cond`, `while_loop` and `scan`.

ONNX lets shapes differ between branches and between trips, and a graph does not. Where they do, an
If must be decided at import, and a Loop is unrolled.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from refcomp.ir.errors import RefcompError, Unsupported
from refcomp.onnx.folding import NeedsValues, VariesByTrip, active, sizes, static
from refcomp.onnx.registry import converts
from refcomp.onnx.scope import Body
from refcomp.tracing.carries import kind_of
from refcomp.tracing.control import cond, scan, while_loop
from refcomp.tracing.tracer import lift

MOST_UNROLLED = 1000  # trips, in all of a model's loops


@converts("If")
def _if(condition: Any, *, then_branch: Body, else_branch: Body) -> Iterator[Any]:
    """A condition on shapes or constants is decided now, and only that branch is read."""
    if not _is_known(condition):
        try:
            return iter(list(cond(condition, then_branch, else_branch)))
        except RefcompError as obstacle:
            _require_known(condition, "condition", obstacle)
    return iter(then_branch() if static(condition, "condition").item() else else_branch())


@converts("Loop")
def _loop(limit: Any = None, condition: Any = None, *carries: Any, body: Body) -> Iterator[Any]:
    """`for trip in range(limit)`, for as long as the condition holds. Either may be left out.

    The body takes the trip's number, the condition and the carries. It returns the next condition,
    the next carries, and then rows that are stacked.
    """
    ignores_condition = condition is None and limit is not None

    def step(trip: Any, carried: Sequence[Any]) -> tuple[Any, list[Any], list[Any]]:
        again, *results = body(trip, lift(np.True_), *carried)
        again = lift(np.True_) if ignores_condition else again.reshape(())
        return again, results[: len(carried)], results[len(carried) :]

    limit = lift(np.int64(np.iinfo(np.int64).max)) if limit is None else limit.reshape(())
    first = lift(np.True_) if condition is None else condition.reshape(())
    as_loop = _counted if len(body.graph.output) > 1 + len(carries) else _while
    try:
        return iter(as_loop(step, limit, first, list(carries)))
    except VariesByTrip as obstacle:
        return iter(_unrolled(step, limit, first, list(carries), obstacle))


def _while(step: Any, limit: Any, first: Any, carries: list[Any]) -> list[Any]:
    """With nothing to stack, the data may decide the number of trips."""

    def body(state: Any) -> Any:
        trip, _, carried = state
        again, following, _ = step(trip, carried)
        return trip + 1, again, _unchanged(carried, following)

    start = np.int64(0), first, carries
    return list(while_loop(lambda state: state[1] & (state[0] < limit), body, start)[2])


def _counted(step: Any, limit: Any, first: Any, carries: list[Any]) -> list[Any]:
    """The number of trips is the length of what is stacked, so it must be known."""

    def body(state: Any, _: None) -> Any:
        trip, carried = state
        again, following, rows = step(trip, carried)
        if trips != 0 and not (_is_known(again) and static(again, "condition")):
            raise VariesByTrip("it stacks a row on each trip, and may stop early")
        return (trip + 1, _unchanged(carried, following)), rows

    trips = 0
    if static(first, "condition"):
        trips = active().bounds.larger(sizes(limit, "trip count")[0], 0)
    (_, last), stacked = scan(body, (np.int64(0), carries), length=trips)
    return [*last, *stacked]


def _unrolled(
    step: Any, limit: Any, again: Any, carries: list[Any], obstacle: RefcompError
) -> list[Any]:
    """A copy of the body for each trip, in which the trip's number is a constant."""
    _require_known(limit, "trip count", obstacle)
    model, rows = active().root, []
    for trip in range(int(static(limit, "trip count"))):
        _require_known(again, "condition", obstacle)
        if not static(again, "condition"):
            break
        model.unrolled_trips += 1
        if model.unrolled_trips > MOST_UNROLLED:
            raise Unsupported(
                f"{obstacle}. So it must be unrolled, which takes the model over the limit of "
                f"{MOST_UNROLLED:,} trips. Keep shapes the same from trip to trip."
            )
        again, carries, row = step(lift(np.int64(trip)), carries)
        rows.append(row)
    return [*carries, *map(np.stack, zip(*rows, strict=True))]


@converts("Scan", since=9)
def _scan(
    *inputs: Any,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Iterator[Any]:
    """The inputs are the carries, and then the arrays to scan. A direction of 1 is backwards."""
    count = len(inputs) - num_scan_inputs
    if not 0 <= count < len(inputs):
        raise ValueError(f"it cannot scan {num_scan_inputs} of {len(inputs)} inputs")

    def step(carried: list[Any], rows: list[Any]) -> Any:
        results = body(*carried, *rows)
        return _unchanged(carried, results[:count]), results[count:]

    scanned = [
        np.moveaxis(x, axis, 0)[::sign]
        for x, axis, sign in _oriented(inputs[count:], scan_input_axes, scan_input_directions)
    ]
    last, stacked = scan(step, list(inputs[:count]), scanned)
    yield from last
    for y, axis, sign in _oriented(stacked, scan_output_axes, scan_output_directions):
        yield np.moveaxis(y[::sign], 0, axis)


@converts("Scan", since=8)
def _scan_each_sample(
    lengths: Any, *inputs: Any, body: Body, num_scan_inputs: int, directions: Sequence[int] = ()
) -> Iterator[Any]:
    """In opset 8, every input and output has a batch axis first."""
    if lengths is not None:
        raise Unsupported("sequence_lens is not supported. Mask the rows in the body instead.")
    one_sample = functools.partial(
        _scan, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions
    )
    yield from scan(lambda _, xs: (None, list(one_sample(*xs))), None, inputs)[1]


def _oriented(
    arrays: Sequence[Any], axes: Sequence[int], directions: Sequence[int]
) -> Iterator[tuple[Any, int, int]]:
    zeros = [0] * len(arrays)
    signs = [-1 if backwards else 1 for backwards in directions or zeros]
    return zip(arrays, axes or zeros, signs, strict=True)


def _unchanged(carried: Sequence[Any], following: list[Any]) -> list[Any]:
    """The next carries, which must have the types of the last."""
    for old, new in zip(carried, following, strict=True):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise VariesByTrip(f"a carry changes from {kind_of(old)} to {kind_of(new)}")
    return following


def _is_known(x: Any) -> bool:
    return active().is_known(x.value)


def _require_known(x: Any, what: str, obstacle: RefcompError) -> None:
    """The error also says why the node could not be left for the program to run."""
    try:
        static(x, what)
    except (NeedsValues, VariesByTrip) as error:
        error.args = (f"{str(obstacle).splitlines()[0].rstrip('.')}. Also, {error}",)
        raise error from None
