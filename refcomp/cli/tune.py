"""`refcomp tune`."""

from __future__ import annotations

import statistics
from pathlib import Path
from typing import Annotated, Any

import typer

from refcomp import tuning
from refcomp.cli import models, output
from refcomp.cli.sources import protecting
from refcomp.disk import write_atomically
from refcomp.ir.printable import printable
from refcomp.report.tuning_chart import tuning_chart
from refcomp.tuning import Attempt, Outcome


def tune(
    model: models.Model,
    file: Annotated[
        Path, typer.Option("--output", "-o", help="The tuning file. If it exists, tuning resumes.")
    ],
    seconds: Annotated[int, typer.Option(min=0, help="No trial begins after this long.")] = 60,
    plot: Annotated[
        Path | None,
        typer.Option(help="Where to draw the best time against trials. [default: OUTPUT.svg]"),
    ] = None,
    inputs: models.Inputs = None,
    lengths: models.Lengths = None,
    threads: models.Threads = None,
    layout: models.Layout = "cost",
    fuse: models.Fuse = True,
    fast_math: models.FastMath = False,
    seed: models.Seed = 0,
    plugins: models.Plugins = None,
) -> None:
    """Search for faster schedules by measuring, and save them for --tuning."""
    picture = plot or Path(f"{file}.svg")
    with protecting([file, picture], models.named_files([model], inputs, plugins)):
        opened = models.open_model(model, inputs, plugins, lengths)
    options: dict[str, Any] = {"threads": threads, "layout": layout, "fuse": fuse}
    options["fast_math"] = fast_math
    started = False

    def draw(outcome: Outcome) -> None:
        points = [(x.seconds, x.best_seconds) for x in outcome.attempts]
        caption = printable(f"{opened.graph.name}, on {outcome.machine}")
        write_atomically(picture, tuning_chart(outcome.default_seconds, points, caption))

    def progress(outcome: Outcome) -> None:
        nonlocal started
        output.say(_line(outcome) if started else _opening(outcome))
        started = True
        draw(outcome)

    arrays = opened.inputs(seed)
    output.note(f"compiling {opened.graph.name} with the default schedules")
    try:
        outcome = tuning.tune(
            opened.graph, file, seconds, arrays, progress=progress, writes=opened.writes, **options
        )
    except KeyboardInterrupt:
        if started:
            output.note(f"Stopped. {file} has every finished trial, and the same command resumes.")
        raise
    draw(outcome)
    output.say(f"\n{_conclusion(outcome)}\nwrote {file} and {picture}")


def _opening(outcome: Outcome) -> str:
    earlier = f" Resuming after {len(outcome.attempts)} trials." if outcome.attempts else ""
    return (
        f"The default takes {_time(outcome.default_seconds)} on {outcome.machine}.{earlier}\n\n"
        f"trial {'best':>9}  ratio  {'verdict':<10}  kernel and choices"
    )


def _line(outcome: Outcome) -> str:
    attempt: Attempt = outcome.attempts[-1]
    trial = attempt.trial
    ratio = "" if trial.ratio is None else f"{trial.ratio:.2f}"
    choices = " ".join(
        f"{key.removeprefix('out.')}={'x'.join(map(str, x)) if isinstance(x, tuple) else x}"
        for key, x in trial.choices.items()
    )
    return (
        f"{len(outcome.attempts):>5} {_time(attempt.best_seconds):>9}  {ratio:>5}  "
        f"{trial.verdict:<10}  {attempt.kernel}: {choices}"
    )


def _conclusion(outcome: Outcome) -> str:
    more = "Nothing is left to try." if outcome.is_exhausted else "Run it again to search further."
    if not outcome.ratios:
        return f"No candidate was clearly faster than the default. {more}"
    low, ratio, high = statistics.quantiles(outcome.ratios)
    measured = f"{ratio:.3f} times the default's time (quartiles {low:.3f} to {high:.3f})"
    if not outcome.tuned_kernels:
        return f"The tuned model took {measured},\nso its choices were withdrawn. {more}"
    kernels = f"{outcome.tuned_kernels} kernel{'' if outcome.tuned_kernels == 1 else 's'}"
    return f"The tuned model takes {measured}.\nIt differs in {kernels}. {more}"


def _time(seconds: float) -> str:
    return f"{seconds * 1e3:,.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"
