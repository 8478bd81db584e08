"""The inputs that `check` makes for itself. They keep indices in range and let every loop end."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from refcomp.difftest.arrays import with_edges
from refcomp.difftest.judging.lengths import lengths_to_try
from refcomp.difftest.judging.trips import Endless, Walk, trips_allowed
from refcomp.interpreter import run
from refcomp.ir import Graph, lookup
from refcomp.ir.bodies import is_control
from refcomp.ir.errors import InputError, OutOfRange
from refcomp.ir.inputs import random_inputs
from refcomp.ir.lengths import at_lengths, for_inputs
from refcomp.ir.types import Array, kind
from refcomp.ops.update import SCATTER

MOST_EDGE_WORK = 10_000_000  # operations; a larger graph is run on ordinary numbers only
MOST_EDGE_TRIPS = 1000
MOST_TRIPS = 10_000  # on random inputs, after which a while loop is taken to be endless
DRAWS = 6


def make_trials(
    graph: Graph, ordinary: list[Array] | None = None, seed: int = 0
) -> list[list[Array]]:
    """Sets of inputs. Edge cases that the graph itself refuses, as indices, are left out."""
    if graph.dims and not ordinary:
        return _at_several_lengths(graph, seed)
    graph = for_inputs(graph, ordinary or ())
    first, trips = ordinary or random_inputs(graph, seed), 0
    if graph.inputs and any(is_control(node) or node.op == SCATTER for node in graph.nodes):
        first, trips = _first_that_runs(graph, _draws(graph, first, seed))
    trials, rng = [first], np.random.default_rng(seed)
    work = sum(lookup(node.op).work(node) for node in graph.nodes)
    if not graph.inputs or work > MOST_EDGE_WORK or trips > MOST_EDGE_TRIPS:
        return trials
    for share, kinds in ((0.03, "f"), (0.6, "f"), (0.6, "fiu")):
        trial = [with_edges(rng, x, share) if kind(x.dtype) in kinds else x for x in first]
        try:
            run(graph, trial, Walk(most_trips=trips_allowed(trips)))
        except (OutOfRange, Endless):
            continue
        trials.append(trial)
    return trials


def _at_several_lengths(graph: Graph, seed: int) -> list[list[Array]]:
    """The longest come first, so the NaNs among their edge cases stay in the program's memory."""
    first, *others = (at_lengths(graph, lengths) for lengths in lengths_to_try(graph))
    trials = make_trials(first, seed=seed)
    for fixed in others:
        with suppress(InputError):  # no index is in range of an empty axis
            trials.append(
                _first_that_runs(fixed, _draws(fixed, random_inputs(fixed, seed), seed))[0]
            )
    return trials


def _draws(graph: Graph, first: list[Array], seed: int) -> Iterator[list[Array]]:
    """Later ones have smaller integers, down to zeros."""
    yield first
    for n in range(1, DRAWS):
        drawn = random_inputs(graph, seed + n)
        for x in drawn:
            if x.dtype.kind in "iu":
                np.minimum(x, DRAWS - 1 - n, out=x)
        yield drawn


def _first_that_runs(graph: Graph, draws: Iterator[list[Array]]) -> tuple[list[Array], int]:
    """The inputs, and the trips that they take."""
    problems = []
    for inputs in draws:
        walk = Walk(most_trips=MOST_TRIPS)
        try:
            run(graph, inputs, walk)
        except (OutOfRange, Endless) as error:
            problems.append(error)
        else:
            return inputs, walk.trips
    raise InputError(
        f"on random inputs, {problems[0]}.\n  Give inputs of your own: "
        "rc.check(graph, *arrays), or --input NAME=FILE.npy."
    )
