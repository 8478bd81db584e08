"""Loop coalescing, for a nest that is deeper than the 20 loops that Python can compile.

Adjacent loops become one, and their variables are its digits:

    for i in range(3):                 for i_j in range(12):
        for j in range(4):     ->          i, j = i_j // 4, i_j % 4
            ...                            ...

The iterations and their order stay the same, so it is always legal.
"""

from __future__ import annotations

import math

from refcomp.ir.errors import Unsupported
from refcomp.loops.stage import Loop
from refcomp.loops.statements import For, Statement, Statements, Store

MOST_DEPTH = 20


def depth(statements: Statements) -> int:
    """How deeply its `for` statements will nest. A vector loop is not written as one."""
    return max(
        (_is_written(s) + depth(s.body) for s in statements if not isinstance(s, Store)), default=0
    )


def _is_written(statement: Statement) -> bool:
    return isinstance(statement, For) and statement.loop.kind != "vector"


def outer_loops(statement: Statement) -> tuple[list[Loop], Statements]:
    """The perfectly nested loops that begin here and can become one, and the body of the last.

    An innermost loop is left alone, so that its iterations need no division.
    """
    loops: list[Loop] = []
    body: Statements = (statement,)
    while len(body) == 1 and isinstance(inner := body[0], For):
        if inner.loop.kind != "serial" or inner.stops or depth(inner.body) == 0:
            break
        loops.append(inner.loop)
        body = inner.body
    return loops, body


def digits(counter: str, loops: list[Loop]) -> list[str]:
    """Each loop's variable, as an expression of the one counter."""
    extents = [loop.extent for loop in loops]
    return [
        f"{counter} // {math.prod(extents[n + 1 :])} % {extent}" for n, extent in enumerate(extents)
    ]


def require_shallow(lines: list[str], name: str) -> None:
    """Refuse source that is still too deep, because other statements lie between its loops."""
    open_loops: list[int] = []  # the indentation of each
    for line in lines:
        indentation = len(line) - len(line.lstrip())
        while open_loops and open_loops[-1] >= indentation:
            open_loops.pop()
        if line.startswith("for ", indentation):
            open_loops.append(indentation)
        if len(open_loops) > MOST_DEPTH:
            raise Unsupported(
                f"kernel {name} nests more than the {MOST_DEPTH} loops that Python can compile. "
                "Use fewer axes or splits, or compile with fuse=False."
            )
