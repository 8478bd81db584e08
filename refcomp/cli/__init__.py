"""The `refcomp` command. Each module here is one thin command; `models` reads their arguments."""

from __future__ import annotations

import sys

import typer

import refcomp
from refcomp.cli import (
    bench,
    cache,
    check,
    compare,
    course,
    demo,
    doctor,
    export,
    fuzz,
    profile,
    run,
    show,
)
from refcomp.ir.errors import RefcompError

app = typer.Typer(
    help="A tensor compiler that explains every decision. Start with: refcomp demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # so that float32[4,8] in a help text is not read as a style
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"refcomp {refcomp.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    pass


app.command()(demo.demo)
app.command()(run.run)
app.command()(show.show)
app.command()(check.check)
app.command()(fuzz.fuzz)
app.command()(compare.compare)
app.command()(export.export)
app.command()(profile.profile)
app.command()(bench.bench)
app.add_typer(course.app, name="course")
app.command()(cache.cache)
app.command()(doctor.doctor)


def main() -> None:
    """Exit with 0, with 1 for a disagreement or a failed check, or with 2 for bad input."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a console may lack a character of a user's name
            stream.reconfigure(errors="backslashreplace")
    try:
        app()
    except RefcompError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError as error:
        print(f"error: out of memory. {error}", file=sys.stderr)
        sys.exit(2)
