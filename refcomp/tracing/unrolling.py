"""Warnings about loops: one that has been unrolled too far, and one that has no effect."""

from __future__ import annotations

import dis
import warnings
from collections.abc import Mapping
from types import FrameType

from refcomp.ir import Graph
from refcomp.ir.bodies import bodies_of
from refcomp.ir.builder import user_frame, warn
from refcomp.ir.errors import TraceWarning

MANY_NODES = 10_000
MANY_FUNCTIONS = 100  # each takes a tenth of a second or more to compile
_STARTERS = ("refcomp.tracing.trace", "refcomp.tracing.control")  # they call the user's function
_ADVICE = (
    "Write the loop with rc.scan or rc.while_loop, which compile its body once. Every trip needs "
    "the same shapes: for x[:i], write np.where(np.arange(len(x)) < i, x, 0)."
)


def warn_of_unrolling() -> None:
    """Point at the outermost loop that the traced function is in, or else at its current line."""
    found = user_frame()
    line = found.f_lineno
    frame: FrameType | None = found
    while frame and frame.f_globals.get("__name__") not in _STARTERS:
        is_ours = frame.f_globals.get("__name__", "").startswith("refcomp.tracing")
        if not is_ours and (loop := _loop_line(frame)):
            found, line = frame, loop
        frame = frame.f_back
    warnings.warn_explicit(
        f"the trace has reached {MANY_NODES:,} ops, so it will be slow to compile: a Python loop "
        "leaves its ops in the graph once for each trip.\n"
        f"  {_ADVICE}",
        TraceWarning,
        found.f_code.co_filename,
        line,
        found.f_globals.get("__name__"),
        found.f_globals.setdefault("__warningregistry__", {}),
    )


def warn_of_many_functions(
    stage: str, functions: Mapping[object, object], has_gradients: bool
) -> None:
    """A hook for `compile`. Trips whose shapes differ cannot share their code."""
    many = MANY_FUNCTIONS * (5 if has_gradients else 1)  # with two gradients and an update for each
    if stage == "generate" and (count := len(set(functions.values()))) > many:
        warn(f"the trace needs {count:,} different kernels, so it is slow to compile", _ADVICE)


def warn_of_idle_loops(graph: Graph) -> None:
    """Whoever ignores all of a loop's results has expected it to work in place."""
    for node in filter(bodies_of, graph.nodes):
        results = [projection.result for projection in graph.users[node.result]]
        if not any(graph.users[result] or result in graph.outputs for result in results):
            warn(
                f"no result of this loop or branch is used, so it does nothing: {node.origins[0]}",
                "Its function writes only to copies. Store what it returns with x[...] = result.",
            )


def _loop_line(frame: FrameType) -> int | None:
    """A loop is a jump backwards. Its `for` or `while` is at one of the jump's two ends."""
    instructions = {step.offset: step for step in dis.get_instructions(frame.f_code)}
    lines = [
        end.positions.lineno
        for jump in instructions.values()
        if "JUMP_BACKWARD" in jump.opname and jump.argval <= frame.f_lasti <= jump.offset
        for end in (jump, instructions[jump.argval])
        if end.positions and end.positions.lineno
    ]
    return min(lines, default=None)
