"""`refcomp check`."""

from __future__ import annotations

from typing import Annotated

import typer

from refcomp.cli import models, output
from refcomp.difftest.blame import check_levels, check_pair, make_trials
from refcomp.ir.errors import InputError
from refcomp.passes import DEFAULT
from refcomp.scripts import load_function

Passes = Annotated[
    list[str] | None,
    typer.Option("--pass", help="FILE.py:FUNCTION, a pass of your own. It runs before the others."),
]


def check(
    model: models.Model,
    other: Annotated[
        str | None, typer.Argument(help="A second model, which should mean the same as the first.")
    ] = None,
    inputs: models.Inputs = None,
    passes: Passes = None,
    threads: models.Threads = None,
    layout: models.Layout = "cost",
    fuse: models.Fuse = True,
    streams: models.Streams = 1,
    seed: models.Seed = 0,
    plugins: models.Plugins = None,
    json: models.JsonFile = None,
) -> None:
    """Compare every level of the compiler with the interpreter, or one model with another."""
    if other and passes:
        raise InputError("give a second model or --pass, but not both")
    graph, arrays = models.open_model(model, inputs, plugins, seed)
    from_files = any(not spec.rstrip().endswith("]") for spec in inputs or ())
    trials = [arrays] if from_files else make_trials(graph, arrays, seed)
    if other:
        report = check_pair(graph, models.open_model(other, inputs, None, seed)[0], trials)
    else:
        options = models.compile_options(threads, layout, fuse, streams)
        every = (*map(load_function, passes or ()), *DEFAULT)
        with output.console(stderr=True).status("checking", spinner="line"):
            report = check_levels(graph, trials, {**options, "passes": every})
    print(report)
    fields = vars(report.difference) if report.difference else {}
    difference = {k: x if k == "index" or x is None else str(x) for k, x in fields.items()}
    verdict = {"ok": report.ok, "agreed": report.agreed, "stage": report.stage}
    output.write_json(json, {**verdict, "difference": difference or None})
    if not report.ok:
        raise typer.Exit(1)
