"""What most commands take: a model, its inputs, and the options of the compiler."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from refcomp.disk import read_bytes
from refcomp.examples import EXAMPLES, load_example
from refcomp.files import load
from refcomp.ir import Graph, TensorType
from refcomp.ir.errors import FormatError, InputError
from refcomp.ir.inputs import bind_inputs, random_inputs
from refcomp.ir.types import Array, order_of
from refcomp.scripts import blaming_script, load_function, load_script
from refcomp.tracing import trace

Model = Annotated[
    str,
    typer.Argument(
        help=f"An .onnx, .rc or .json file, SCRIPT.py:FUNCTION, or one of: {', '.join(EXAMPLES)}."
    ),
]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        help="x=float32[4,8] for random data, x=FILE.npy, or FILE.npz. Any left out is random.",
    ),
]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", help="A Python file that defines ops. It is run.")
]
Seed = Annotated[int, typer.Option(min=0, help="The seed of random inputs.")]
Threads = Annotated[
    int | None,
    typer.Option(min=1, help="Tasks for each parallel loop. [default: one for each core]"),
]
Layout = Annotated[
    str, typer.Option(help="The layout policy: none, first, innermost, forward or cost.")
]
Fuse = Annotated[bool, typer.Option(help="Fuse ops into kernels.")]
Streams = Annotated[int, typer.Option(min=1, help="Kernels that may run at once.")]
JsonFile = Annotated[Path | None, typer.Option("--json", help="Also write the table to this file.")]


def compile_options(threads: int | None, layout: str, fuse: bool, streams: int) -> dict[str, Any]:
    """The flags that commands share, as `compile` takes them."""
    return {"threads": threads, "layout": layout, "fuse": fuse, "streams": streams}


def open_model(
    model: str,
    inputs: Sequence[str] | None = None,
    plugins: Sequence[Path] | None = None,
    seed: int = 0,
) -> tuple[Graph, list[Array]]:
    """The graph that a command's arguments name, and an array for each of its inputs."""
    for plugin in plugins or ():
        load_script(plugin)
    given = {name: x for spec in inputs or () for name, x in _read_input(spec).items()}
    graph = _graph(model, given)
    orders = {name: order_of(x) for name, x in given.items() if not isinstance(x, TensorType)}
    graph = replace(graph, orders={**graph.orders, **orders})
    arrays = dict(zip((v.name for v in graph.inputs), random_inputs(graph, seed), strict=True))
    for name, x in given.items():
        if not isinstance(x, TensorType):
            arrays[name] = x
        elif name not in arrays or TensorType.of(arrays[name]) != x:
            arrays[name] = np.empty(x.shape, x.dtype)  # for the refusal below to describe
    try:
        return graph, bind_inputs(graph.inputs, [arrays])
    except InputError as error:
        raise InputError(f"{model}: {error}") from None


def _graph(model: str, given: dict[str, Any]) -> Graph:
    shapes = {name: x.shape for name, x in given.items()}
    script = model.rpartition(":")[0]
    if script.endswith(".py") or model.endswith(".py"):
        function = load_function(model)
        examples = {
            n: np.empty(x.shape, x.dtype) if isinstance(x, TensorType) else x
            for n, x in given.items()
        }
        try:
            with blaming_script(script):
                return trace(function, **examples)
        except InputError as error:
            hint = "\n  Give each array argument as --input 'NAME=float32[4,8]'."
            raise InputError(f"{error}{hint * ('argument' in str(error))}") from None
    if model in EXAMPLES or not (Path(model).suffix or Path(model).exists()):
        return load_example(model, shapes)
    return load(model, shapes)


def _read_input(spec: str) -> dict[str, Any]:
    name, _, source = spec.partition("=") if "=" in spec else ("", "", spec)
    if name and source.rstrip().endswith("]"):
        return {name: TensorType.parse(source)}
    if not source.lower().endswith((".npy", ".npz")):
        raise InputError(f"--input {spec}: write NAME=float32[4,8], NAME=FILE.npy or FILE.npz")
    try:
        loaded = np.load(io.BytesIO(read_bytes(source)), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {name or Path(source).stem: loaded}
        return {name: loaded[name]} if name else dict(loaded)
    except KeyError:
        raise InputError(f"{source} holds no array named {name}") from None
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise FormatError(
            f"{source}: this is not a whole NumPy file of numbers ({error})"
        ) from None
