"""The `refcomp` command. Each command is one thin module; `models` reads their arguments."""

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
    generate,
    interrupts,
    output,
    profile,
    run,
    show,
    train,
    tune,
)
from refcomp.ir.errors import RefcompError, TraceWarning, TuningWarning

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
app.command()(tune.tune)
app.command()(generate.generate)
app.command()(train.train)
app.command(cls=bench.Command)(bench.bench)
app.add_typer(course.app, name="course")
app.command()(cache.cache)
app.command()(doctor.doctor)


def main() -> None:
    """Exit with 0, with 1 for a disagreement or a failed check, 2 for bad input, 130 on Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a console may lack a character of a user's name
            stream.reconfigure(errors="backslashreplace")
    with output.plain_messages(sys.argv[1:]):
        try:
            with interrupts.exiting_on_ctrl_c():
                app()
        except (RefcompError, TraceWarning, TuningWarning) as error:  # -W error raises warnings
            output.note(f"error: {error}")
            sys.exit(2)
        except MemoryError as error:
            output.note(f"error: out of memory. {error}")
            sys.exit(2)
