"""The warning that a Python loop has been traced for too many trips."""

from __future__ import annotations

import dis
import warnings
from types import FrameType

from refcomp.ir.builder import user_frame
from refcomp.ir.errors import TraceWarning

MANY_NODES = 10_000
_STARTERS = ("refcomp.tracing.trace", "refcomp.tracing.control")  # they call the user's function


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
        "  Write the loop with rc.scan or rc.while_loop, which compile its body once.",
        TraceWarning,
        found.f_code.co_filename,
        line,
        found.f_globals.get("__name__"),
        found.f_globals.setdefault("__warningregistry__", {}),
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
