"""`refcomp export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from refcomp import exports
from refcomp.cli import models, output
from refcomp.cli.sources import protecting


def export(
    model: models.Model,
    file: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    format: Annotated[
        str | None,
        typer.Option(help="python, llvm, object or onnx. [default: by the file's suffix]"),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The function's name. [default: from the file's]")
    ] = None,
    inputs: models.Inputs = None,
    layout: models.Layout = "cost",
    fuse: models.Fuse = True,
    fast_math: models.FastMath = False,
    tuning: models.Tuning = None,
    plugins: models.Plugins = None,
) -> None:
    """Write a model as code that runs without refcomp. For C, NAME.h is written beside it."""
    with protecting([file], models.named_files([model], inputs, plugins, tuning)):
        graph = models.open_model(model, inputs, plugins).graph
    options: dict[str, Any] = {"layout": layout, "fuse": fuse}
    options |= {"fast_math": fast_math, "tuning": tuning}
    with output.showing_progress() as hook:
        written = exports.export(graph, file, format, name, hook=hook, **options)
    for path in written:
        output.note(f"wrote {path}")
