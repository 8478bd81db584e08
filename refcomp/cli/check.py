"""`refcomp check`."""

from __future__ import annotations

from typing import Annotated

import typer

from refcomp.cli import models, output
from refcomp.cli.sources import protecting
from refcomp.difftest.judging.blame import check_gradients, check_levels, check_pair
from refcomp.difftest.judging.trials import make_trials
from refcomp.ir.errors import InputError
from refcomp.passes import DEFAULT
from refcomp.scripts import load_function, script_of

Passes = Annotated[
    list[str] | None,
    typer.Option(
        "--pass",
        metavar="PASS",
        help="FILE.py:FUNCTION, a pass of your own. It runs before the others.",
    ),
]


def check(
    model: models.Model,
    other: Annotated[
        str | None, typer.Argument(help="A second model, which should mean the same as the first.")
    ] = None,
    inputs: models.Inputs = None,
    lengths: models.Lengths = None,
    passes: Passes = None,
    wrt: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Check the gradient by this input or weight."),
    ] = None,
    threads: models.Threads = None,
    layout: models.Layout = "cost",
    fuse: models.Fuse = True,
    streams: models.Streams = 1,
    fast_math: models.FastMath = False,
    tuning: models.Tuning = None,
    seed: models.Seed = 0,
    plugins: models.Plugins = None,
    json: models.JsonFile = None,
) -> None:
    """Compare every level of the compiler with the interpreter, or one model with another."""
    if other and passes:
        raise InputError("give a second model or --pass, but not both")
    if other and wrt:
        raise InputError("give a second model or --wrt, but not both")
    scripts = [script_of(spec) for spec in passes or ()]
    with protecting(
        [json], [*models.named_files([model, other], inputs, plugins, tuning), *scripts]
    ):
        opened = models.open_model(model, inputs, plugins, lengths)
        second = models.open_model(other, inputs).graph if other else None
        every = (*map(load_function, passes or ()), *DEFAULT)
    graph, arrays = opened.graph, opened.inputs(seed) if opened.arrays or opened.lengths else None
    trials = [arrays] if arrays and opened.arrays else make_trials(graph, arrays, seed)
    if second is not None:
        report = check_pair(graph, second, trials)
    else:
        options = models.compile_options(threads, layout, fuse, streams, fast_math, tuning)
        with output.console(stderr=True).status("checking", spinner="line"):
            if wrt:
                report = check_gradients(graph, wrt, trials[0], {**options, "passes": every})
            else:
                report = check_levels(graph, trials, {**options, "passes": every})
    output.say(report)
    fields = vars(report.difference) if report.difference else {}
    difference = {k: x if k == "index" or x is None else str(x) for k, x in fields.items()}
    verdict = {"ok": report.ok, "agreed": report.agreed, "stage": report.stage}
    tried = {"lengths": report.lengths} if report.lengths else {}
    output.write_json(json, {**verdict, **tried, "difference": difference or None})
    if not report.ok:
        raise typer.Exit(1)
