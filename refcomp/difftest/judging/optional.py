"""Blame for the stages that only some graphs go through: control, joins, in_place and bodies."""

from __future__ import annotations

import inspect
import re
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from refcomp.difftest.judging.bounds import Bounds
from refcomp.difftest.judging.trips import Endless, Walk, trips_allowed
from refcomp.difftest.judging.verdict import Difference, Run, differ, failure
from refcomp.interpreter import evaluate, run
from refcomp.ir import Graph, Node
from refcomp.ir.errors import OutOfRange
from refcomp.ir.lengths import for_inputs
from refcomp.ir.types import Array
from refcomp.layout.bodies import lay_out_bodies
from refcomp.passes.control import lower_control
from refcomp.passes.in_place import make_overwrites_safe
from refcomp.passes.joins import join_by_updates

OPTIONAL: dict[Any, str] = {lower_control: "control", join_by_updates: "joins"}
OPTIONAL |= {make_overwrites_safe: "in_place", lay_out_bodies: "bodies"}


def judge_lowered_control(
    before: Graph, after: Graph, inputs: Sequence[Array], reference: Run
) -> tuple[Run | None, Difference | None]:
    """No loop has a twin here. But no arithmetic has changed either, so all must be exact."""

    def dense(node: Node, operands: Sequence[Array]) -> Array:  # NumPy rounds by the strides
        return evaluate(node, [np.require(x, requirements="C") for x in operands])

    before, after = for_inputs(before, inputs), for_inputs(after, inputs)
    limit = trips_allowed(reference.trips)
    try:
        seen = Run.of(after, inputs, limit)
        if reference.equals(seen.outputs):
            return seen, None
        expected, found = (run(graph, inputs, Walk(dense, limit)) for graph in (before, after))
    except (OutOfRange, Endless) as error:
        return None, failure(error)
    each = zip(before.outputs, map(Bounds.exactly, expected), found, strict=True)
    return seen, next(filter(None, (differ(before, *output) for output in each)), None)


def stage_that_raised(error: BaseException) -> str | None:
    """Nothing says beforehand that one of these stages will run, so look in the traceback."""
    called = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
    named = re.match(rf"pass ({'|'.join(OPTIONAL.values())}) broke the graph", str(error))
    stages = {inspect.unwrap(function).__code__: stage for function, stage in OPTIONAL.items()}
    return next((stages[code] for code in called if code in stages), named and named[1])
