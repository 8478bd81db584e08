"""`refcomp profile`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from refcomp.cli import models, output
from refcomp.cli.run import Engine
from refcomp.cli.sources import protecting
from refcomp.interpreter import interpret
from refcomp.profiler.recorder import MOST_RUNS
from refcomp.report import profiling


def profile(
    model: models.Model,
    inputs: models.Inputs = None,
    lengths: models.Lengths = None,
    engine: Annotated[Engine, typer.Option(help="What runs it.")] = Engine.jit,
    json: Annotated[Path | None, typer.Option(help="Save the profile.")] = None,
    trace: Annotated[Path | None, typer.Option(help="Save a trace for Perfetto.")] = None,
    html: Annotated[Path | None, typer.Option(help="Save the explorer, as one page.")] = None,
    runs: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=MOST_RUNS,
            help="The profile is the median run. [default: 21, or 3 on the interpreter]",
        ),
    ] = None,
    top: Annotated[int, typer.Option(min=0, help="Rows of the table.")] = 10,
    only_waits_and_copies: Annotated[
        bool,
        typer.Option(
            "--only-waits-and-copies", help="Keep only ops that wait for another stream, or copy."
        ),
    ] = False,
    peaks: Annotated[bool, typer.Option(help="Measure this machine for the roofline.")] = True,
    threads: models.Threads = None,
    layout: models.Layout = "cost",
    fuse: models.Fuse = True,
    streams: models.Streams = 1,
    fast_math: models.FastMath = False,
    tuning: models.Tuning = None,
    seed: models.Seed = 0,
    plugins: models.Plugins = None,
) -> None:
    """Show where a model's time goes, and make a page that explores every pass and kernel."""
    files = [path for path in (json, trace, html) if path]
    with protecting(files, models.named_files([model], inputs, plugins, tuning)):
        opened = models.open_model(model, inputs, plugins, lengths)
    graph, writes, arrays = opened.graph, opened.writes, opened.inputs(seed)
    with profiling.profile(
        json=json, trace=trace, html=html, only_waits_and_copies=only_waits_and_copies, peaks=peaks
    ) as recorded:
        run: Callable[..., object] = functools.partial(interpret, graph)
        if engine is Engine.jit:
            options = models.compile_options(threads, layout, fuse, streams, fast_math, tuning)
            run = output.compile_with_progress(graph, None, writes=writes, **options)
        for _ in range(runs or (21 if engine is Engine.jit else 3)):
            named = zip(graph.inputs, arrays, strict=True)  # every run starts from the same data
            run(*(x.copy("K") if value.name in writes.values() else x for value, x in named))
    output.say(recorded.table(top))
    if files:
        output.say(f"\nwrote {', '.join(map(str, files))}")
