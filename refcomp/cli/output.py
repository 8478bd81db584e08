"""What commands print: text, tables, warnings, and the progress of a long compile."""

from __future__ import annotations

import json
import re
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from refcomp.compiler import Hook, compile
from refcomp.disk import write_atomically
from refcomp.ir import Graph
from refcomp.ir.errors import TraceWarning, TuningWarning
from refcomp.ir.printable import printable

if TYPE_CHECKING:
    from refcomp.runtime.program import Program

QUIET_SECONDS = 3  # between lines of progress, when they go to a log and not a terminal


# Users' texts that hold a line break. Once in a report, theirs look just like the report's own.
_multiline: set[str] = set()
_BREAK = r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]"  # wherever `str.splitlines` splits


def keep_on_one_line(texts: Iterable[str]) -> None:
    """Wherever one of these is printed from here on, its line breaks are spelled out."""
    _multiline.update(text for text in texts if re.search(_BREAK, text) and text.strip())


def texts_of(graph: Graph) -> Iterator[str]:
    """All that a user may have written in a graph."""
    yield from (graph.name, *graph.output_names, *(value.name for value in graph.values))
    for node in graph.nodes:
        yield from (node.op, *node.origins)
        for attribute in node.attrs.values():
            if isinstance(attribute, Graph):
                yield from texts_of(attribute)
            elif isinstance(attribute, str):
                yield attribute


def _shown(text: str) -> str:
    for users in sorted(_multiline, key=len, reverse=True):
        indented = f"{_BREAK} *".join(map(re.escape, re.split(_BREAK, users)))  # as a report may
        text = printable(users).join(re.split(indented, text))
    return "\n".join(map(printable, text.split("\n")))


def say(text: object) -> None:
    """`print`, for lines with users' text in them: none of it can steer the terminal."""
    print(_shown(str(text)), flush=True)


def note(message: str) -> None:
    """One message, on standard error. Its own later lines are indented; any other is a name's."""
    print(re.sub(r"\n(?! )", r"\\n", _shown(message.rstrip("\n"))), file=sys.stderr, flush=True)


@contextmanager
def plain_messages(arguments: Sequence[str]) -> Iterator[None]:
    """For the length of a command. refcomp's warnings are printed as its errors are."""
    keep_on_one_line(arguments)
    with warnings.catch_warnings():
        show_others = warnings.showwarning

        def show(message: Any, category: type[Warning], *where: Any, **more: Any) -> None:
            if issubclass(category, TraceWarning | TuningWarning):
                note(f"warning: {message}")
            else:
                show_others(message, category, *where, **more)

        warnings.showwarning = show  # type: ignore[assignment, unused-ignore]
        try:
            yield
        finally:
            _multiline.clear()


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
        table.add_row(*(printable(str(cell)) for cell in row))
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
