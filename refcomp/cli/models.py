"""What most commands take: a model, its inputs, and the options of the compiler."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from refcomp.cli import output
from refcomp.cli.inputs import Declared, Given, dynamic_types, files_of, read_inputs
from refcomp.cli.lengths import chosen_lengths, known_lengths, sharing_symbols
from refcomp.disk import PathLike
from refcomp.examples import EXAMPLES, load_example
from refcomp.files import LOADED_SUFFIXES, is_onnx, load, require_shapes
from refcomp.ir import Graph, TensorType
from refcomp.ir.errors import FormatError, InputError
from refcomp.ir.inputs import bind_inputs, random_inputs
from refcomp.ir.lengths import at_lengths, in_words, longest
from refcomp.ir.types import Array, order_of
from refcomp.scripts import blaming_script, load_function, load_script
from refcomp.tracing.trace import Call

Model = Annotated[
    str,
    typer.Argument(
        help=f"A file ({', '.join(LOADED_SUFFIXES)}), SCRIPT.py:FUNCTION, "
        f"or one of: {', '.join(EXAMPLES)}."
    ),
]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="INPUT",
        help="x=float32[4,8] for random data, [x=]FILE.npy, or FILE.npz. Any left out is random. "
        "x=float32[n<=512,8] makes an axis dynamic.",
    ),
]
Lengths = Annotated[
    list[str] | None,
    typer.Option("--length", metavar="NAME=N", help="A dynamic axis's length in random inputs."),
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE", help="A Python file that defines ops. It is run."),
]
Seed = Annotated[int, typer.Option(min=0, help="The seed of random inputs.")]
Threads = Annotated[
    int | None,
    typer.Option(min=1, help="Threads that share each parallel loop. [default: one for each core]"),
]
Layout = Annotated[
    str, typer.Option(help="The layout policy: none, first, innermost, forward or cost.")
]
Fuse = Annotated[bool, typer.Option(help="Fuse ops into kernels.")]
Streams = Annotated[int, typer.Option(min=1, help="Kernels that may run at once.")]
FastMath = Annotated[
    bool, typer.Option("--fast-math", help="Also use faster rewrites that round differently.")
]
Tuning = Annotated[Path | None, typer.Option(metavar="FILE", help="A file from refcomp tune.")]
JsonFile = Annotated[Path | None, typer.Option("--json", help="Also write the table to this file.")]


def compile_options(
    threads: int | None, layout: str, fuse: bool, streams: int, fast_math: bool, tuning: Path | None
) -> dict[str, Any]:
    """The flags that commands share, as `compile` takes them."""
    options = {"threads": threads, "layout": layout, "fuse": fuse, "streams": streams}
    return {**options, "fast_math": fast_math, "tuning": tuning}


def named_files(
    models: Iterable[str | None],
    inputs: Sequence[str] | None,
    plugins: Sequence[Path] | None,
    tuning: Path | None = None,
) -> list[PathLike]:
    """The files that a command's arguments name."""
    files = [_script(model) or model for model in models if model and not _is_example(model)]
    return [*files, *files_of(inputs or ()), *(plugins or ()), *filter(None, [tuning])]


@dataclass(frozen=True)
class Opened:
    """A model, with what the arguments say of one call."""

    graph: Graph
    arrays: dict[str, Array]
    """Those that files give."""
    writes: dict[str, str]
    """Those that `rc.jit` would compile it with. Only a script's function has any."""
    lengths: dict[str, int]
    """Those of its dynamic dimensions that are chosen, or that follow from an input."""

    def inputs(self, seed: int) -> list[Array]:
        """An array for each input: the one that is given, or else a random one."""
        graph, arrays = self.graph, self.arrays
        if unset := longest(dim for dim in graph.dims if dim.name not in self.lengths):
            output.note(
                f"note: random inputs are at capacity, with {in_words(unset)}. "
                f"To choose, add --length {next(iter(unset))}=N."
            )
        graph = at_lengths(graph, {**self.lengths, **unset})  # any refusal comes before a compile
        if len(arrays) == len(graph.inputs):
            return [arrays[value.name] for value in graph.inputs]
        drawn = zip(graph.inputs, random_inputs(graph, seed), strict=True)
        return [arrays.get(value.name, random) for value, random in drawn]


def open_model(
    model: str,
    inputs: Sequence[str] | None = None,
    plugins: Sequence[Path] | None = None,
    lengths: Sequence[str] | None = None,
) -> Opened:
    """What a command's arguments name."""
    for plugin in plugins or ():
        load_script(plugin)
    given, dynamic = (
        read_inputs(inputs or (), lambda: _declared(model)),
        dynamic_types(inputs or ()),
    )
    graph, writes = _graph(model, given, dynamic)
    output.keep_on_one_line(output.texts_of(graph))
    chosen = chosen_lengths(graph, lengths or ())
    examples = {value.name: _example(value.type) for value in graph.inputs}
    try:
        bind_inputs(graph.inputs, [examples | {name: _example(x) for name, x in dynamic.items()}])
        examples |= {name: _example(x) for name, x in given.items()}
        checked = dict(zip(examples, bind_inputs(graph.inputs, [examples]), strict=True))
        known = known_lengths(graph, {name: x.shape for name, x in given.items()}, chosen)
    except InputError as error:
        raise InputError(f"{model}: {error}") from None
    arrays = {name: checked[name] for name, x in given.items() if not isinstance(x, TensorType)}
    orders = {name: order_of(x) for name, x in arrays.items()}
    return Opened(replace(graph, orders={**graph.orders, **orders}), arrays, writes, known)


def _example(x: Array | TensorType) -> Array:
    """For a type, an array that takes no memory, however large its shape."""
    return np.broadcast_to(np.zeros((), x.dtype), x.capacity) if isinstance(x, TensorType) else x


def _dense_example(x: Array | TensorType) -> Array:
    """Strides decide whether a write through a reshape reaches an argument, so these are real.

    Zeros take no memory until they are touched, and tracing does not touch them.
    """
    try:
        return np.zeros(x.shape, x.dtype) if isinstance(x, TensorType) else x
    except MemoryError:
        return _example(x)


def _script(model: str) -> str | None:
    return next((x for x in (model.rpartition(":")[0], model) if x.lower().endswith(".py")), None)


def _is_example(model: str) -> bool:
    return model in EXAMPLES or not (Path(model).suffix or Path(model).exists())


def _graph(
    model: str, given: Given, dynamic: dict[str, TensorType]
) -> tuple[Graph, dict[str, str]]:
    shapes = {name: x.shape for name, x in (given | dynamic).items()}
    if script := _script(model):
        function = load_function(model)
        try:
            with blaming_script(script):
                examples = {name: _dense_example(x) for name, x in given.items()} | dynamic
                traced = Call(function, (), examples, (TensorType,)).trace()
            return traced.graph, traced.writes
        except InputError as error:
            if "argument" not in str(error):
                raise
            hint = "Give each array argument as --input 'NAME=float32[4,8]'."
            raise InputError(f"{error}\n  {hint}") from None
    if _is_example(model):
        return load_example(model, shapes), {}
    if is_onnx(model):
        shapes = sharing_symbols(_onnx_symbols(model), shapes) if dynamic and given else shapes
        return load(model, shapes), {}
    graph = load(model)
    varying = {value.name for value in graph.inputs if value.type.is_dynamic} - dynamic.keys()
    require_shapes(graph, {name: x for name, x in shapes.items() if name not in varying}, model)
    return graph, {}


def _onnx_symbols(path: str) -> dict[str, list[str]]:
    """For each axis of each input, the model's name for its size. That of a fixed one is empty."""
    from refcomp.onnx.forms import open_model  # onnx takes a while to import

    with open_model(path) as (model, _):
        axes = {info.name: info.type.tensor_type.shape.dim for info in model.graph.input}
        return {name: [str(dim.dim_param) for dim in dims] for name, dims in axes.items()}


def _declared(model: str) -> Declared:
    if _script(model):
        return _parameters(model)
    if _is_example(model):
        example = EXAMPLES.get(model)
        if example and example.function:
            return Declared(list(example.shapes))
        graph = load_example(model)
    else:
        if Path(model).suffix.lower() != ".rc":
            with suppress(FormatError):  # it is refcomp's JSON, or `load` says what is wrong
                return _onnx_inputs(model)
        graph = load(model)
    return Declared([value.name for value in graph.inputs])


def _parameters(spec: str) -> Declared:
    try:
        parameters = list(inspect.signature(load_function(spec)).parameters.values())
    except ValueError:  # a function written in C may not say
        return Declared([], takes_any=True)
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return Declared(
        required=[p.name for p in named if p.default is p.empty],
        optional=[p.name for p in named if p.default is not p.empty],
        takes_any=any(p.kind is p.VAR_KEYWORD for p in parameters),
    )


def _onnx_inputs(path: str) -> Declared:
    """A model with symbolic dimensions has no graph until its inputs are matched."""
    from refcomp.onnx.forms import open_model  # onnx takes a while to import
    from refcomp.onnx.importer import model_inputs

    with open_model(path) as (model, _):
        required = [info.name for info in model_inputs(model)]
        return Declared(required, optional=[info.name for info in model.graph.input])
