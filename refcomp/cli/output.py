"""What commands print: tables, and the progress of a long compile."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from refcomp.compiler import Hook, compile
from refcomp.disk import write_atomically

if TYPE_CHECKING:
    from refcomp.runtime.program import Program

QUIET_SECONDS = 3  # between lines of progress, when they go to a log and not a terminal


def console(stderr: bool = False) -> Console:
    """Users' names are printed as they are, never read as markup. A pipe gets unwrapped lines."""
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=200 if piped else None
    )


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 1) -> None:
    """The first `left` columns are words, and the rest are numbers."""
    tight = len(headings) > 8  # or it would not fit in 80 columns
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=tight)
    for position, heading in enumerate(headings):
        table.add_column(heading, justify="left" if position < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    console().print(table)


def write_json(path: Path | None, document: Any) -> None:
    if path is not None:
        write_atomically(path, json.dumps(document, indent=1) + "\n")


def compile_with_progress(graph: Any, hook: Hook | None = None, **options: Any) -> Program:
    with showing_progress(hook) as progress:
        return compile(graph, hook=progress, **options)


@contextmanager
def showing_progress(hook: Hook | None = None) -> Iterator[Hook]:
    """A hook for one compile after another. It says how far each has come, then calls `hook`."""
    errors, total, done, last = console(stderr=True), 0, 0, time.monotonic()
    with errors.status("compiling", spinner="line") as status:

        def progress(stage: str, result: Any) -> None:
            nonlocal total, done, last
            total = len(set(result.values())) if stage == "generate" else total
            done = done % max(total, 1) + 1 if stage in ("compile", "export") else 0
            total = 0 if stage == "input" else total
            verb = "exporting" if stage == "export" else "compiling"
            message = f"{verb}: {done} of {total} functions" if total else f"compiling: {stage}"
            status.update(message)
            if not errors.is_terminal and time.monotonic() - last > QUIET_SECONDS:
                errors.print(message)
                last = time.monotonic()
            if hook:
                hook(stage, result)

        yield progress
