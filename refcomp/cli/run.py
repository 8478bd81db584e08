"""`refcomp run`."""

from __future__ import annotations

import io
import zipfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from refcomp.cli import models, output
from refcomp.cli.sources import protecting
from refcomp.disk import write_atomically
from refcomp.interpreter import interpret
from refcomp.ir import TensorType
from refcomp.ir.errors import InputError
from refcomp.ir.types import Array, is_float
from refcomp.ops.narrow import is_narrow


class Engine(StrEnum):
    jit = "jit"
    interpreter = "interpreter"


def run(
    model: models.Model,
    inputs: models.Inputs = None,
    lengths: models.Lengths = None,
    engine: Annotated[Engine, typer.Option(help="What runs it.")] = Engine.jit,
    save: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Save the results as .npz, or the only one as .npy."),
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
    """Run a model, and summarise or save its results."""
    with protecting([save, json], models.named_files([model], inputs, plugins, tuning)):
        opened = models.open_model(model, inputs, plugins, lengths)
    graph, writes = opened.graph, opened.writes
    suffix = save.suffix.lower() if save else None
    if save and suffix != ".npz" and (suffix != ".npy" or len(graph.outputs) != 1):
        raise InputError(f"{save}: save {len(graph.outputs)} results as .npz, or one as .npy")
    arrays = opened.inputs(seed)
    if engine is Engine.jit:
        options = models.compile_options(threads, layout, fuse, streams, fast_math, tuning)
        returned = output.compile_with_progress(graph, None, writes=writes, **options)(*arrays)
    else:
        returned = interpret(graph, *arrays)
    each = returned if isinstance(returned, tuple) else [returned]
    results = dict(zip(graph.output_names, each, strict=True))
    headings = ["result", "type", "first values", "min", "mean", "max"]
    rows = [[name, str(TensorType.of(x)), *_summary(x)] for name, x in results.items()]
    output.print_table(headings, rows, left=3)
    output.write_json(json, [dict(zip(headings, row, strict=True)) for row in rows])
    if save:
        write_atomically(save, _npz(results) if suffix == ".npz" else _npy(each[0]))
        if any(x.dtype.name == "bfloat16" for x in each):
            output.note(
                "note: NumPy's files have no name for bfloat16. "
                "After np.load, call .view(ml_dtypes.bfloat16)."
            )


def _summary(x: Array) -> list[str]:
    first = " ".join(f"{float(n):.5g}" if is_float(x.dtype) else str(n) for n in x.flat[:4])
    x = x.astype(np.float32) if is_narrow(x.dtype) else x
    with np.errstate(all="ignore"):
        statistics = [f"{f(x):.5g}" if x.size else "" for f in (np.min, np.mean, np.max)]
    return [f"{first} ..." if x.size > 4 else first, *statistics]


def _npy(x: Array) -> bytes:
    np.save(data := io.BytesIO(), x)
    return data.getvalue()


def _npz(results: dict[str, Array]) -> bytes:
    """By hand, because `np.savez` cannot take a result that is named `file`."""
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, x in results.items():
            archive.writestr(f"{name}.npy", _npy(x))
    return data.getvalue()
