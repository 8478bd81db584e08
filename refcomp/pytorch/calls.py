"""One FX graph, and a program for each kind of call to it."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from refcomp.compiler import compile
from refcomp.ir import Graph
from refcomp.ir.errors import InputError, RefcompError, Unsupported
from refcomp.ir.types import Array
from refcomp.kept import KeptPrograms
from refcomp.onnx import import_model
from refcomp.pytorch.decompositions import decomposed
from refcomp.pytorch.exporting import ADVICE, export, refusal
from refcomp.pytorch.results import Results
from refcomp.pytorch.tensors import overlap, require_supported, to_read, to_write, torch
from refcomp.pytorch.weights import fingerprint

if TYPE_CHECKING:
    from refcomp.runtime.program import Program

MOST_CHANGES = 2  # a weight that changes more often than this becomes an ordinary input


def backend(
    module: Any,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Compiled:
    """What TorchDynamo calls with each graph. `options` are `freezing` and those of `compile`.

    Compiling waits for the first call, since a graph with symbolic sizes has no shapes until then.
    """
    known = {"freezing", *list(inspect.signature(compile).parameters)[1:]} - {"writes"}
    if mode is not None:
        raise InputError(f"the refcomp backend has no modes, so leave out mode={mode!r}")
    if unknown := set(options or ()) - known:
        raise InputError(f"the refcomp backend has no option {min(unknown)}; see rc.compile")
    return Compiled(decomposed(module), example_inputs, **options or {})


class _Specialised(NamedTuple):
    program: Program | None  # a graph of views alone needs none
    inputs: list[int]  # the positions of the arguments that it reads
    written: list[int]
    results: Results


class Compiled:
    def __init__(
        self, module: Any, examples: Sequence[Any], freezing: bool = False, **options: Any
    ) -> None:
        nodes = module.graph.find_nodes(op="placeholder")
        self._module, self._freezing, self._options = module, freezing, options
        self._names = [_plain_name(node.name) for node in nodes]
        if len(set(self._names)) < len(nodes):
            self._names = [node.name for node in nodes]
        self._numbers = [n for n, node in enumerate(nodes) if _is_wrapped_number(node)]
        self._weights = [n for n, node in enumerate(nodes) if _is_worth_packing(node, examples[n])]
        self._problem = _problem(self._names, examples)
        self._compiled_with: dict[int, Hashable] = {}
        self._changes = Counter[int]()
        self._kept = KeptPrograms[_Specialised]("a graph from torch.compile")

    def __call__(self, *given: Any) -> tuple[Any, ...]:
        if self._problem:
            raise Unsupported(f"cannot compile {self._place()}: {self._problem}")
        args = list(given)
        for n in self._numbers:
            args[n] = np.array(args[n].item())  # the graph calls .item() on this in turn
        kinds = tuple(map(_kind, args))
        constants = {n: fingerprint(args[n], self._freezing) for n in self._weights}
        found = self._kept.get((kinds, *constants.items()))
        program, inputs, written, results = found or self._specialise(args, kinds, constants)
        self._require_apart(args, written)
        returned = results.allocate(args)
        finals = [torch.empty(args[n].shape, dtype=args[n].dtype) for n in written]
        if program is not None:
            out = [*(returned[n] for n in results.computed), *finals]
            program(*(to_read(args[n]) for n in inputs), out=list(map(to_write, out)))
        for n, final in zip(written, finals, strict=True):
            with torch.no_grad():
                args[n].copy_(final)
        torch.set_grad_enabled(results.grad_enabled)
        return tuple(returned)

    def _specialise(
        self, args: Sequence[Any], kinds: Hashable, constants: dict[int, Hashable]
    ) -> _Specialised:
        self._changes.update(
            n for n, mark in constants.items() if self._compiled_with.get(n, mark) != mark
        )
        self._compiled_with = constants
        try:
            model, written, results = self._export(args)
            restless = {n for n, count in self._changes.items() if count > MOST_CHANGES}
            self._weights = [n for n in self._weights if n not in restless and n not in written]
            constants = {n: mark for n, mark in constants.items() if n in self._weights}
            values = {self._names[n]: to_read(args[n]) for n in constants}
            graph = _imported(model, values)
        except RefcompError as error:
            error.args = (f"cannot compile {self._place()}: {error}",)
            raise
        program = compile(graph, **self._options) if graph.outputs else None
        inputs = [self._names.index(value.name) for value in graph.inputs]
        found = _Specialised(program, inputs, written, results)
        described = {name: _described(x) for name, x in zip(self._names, args, strict=True)}
        self._kept.add((kinds, *constants.items()), found, program or graph, described)
        return found

    def _export(self, args: Sequence[Any]) -> tuple[Any, list[int], Results]:
        if any("as_strided" in str(node.target) for node in self._module.graph.nodes):
            raise Unsupported(f"as_strided depends on how a tensor lies in memory.\n  {ADVICE}")
        try:
            results = Results(self._module, args, self._names)
            return *export(self._module, args, self._names, results.computed), results
        except RefcompError:
            raise
        except Exception as error:
            raise Unsupported(f"{refusal(error)}\n  {ADVICE}") from error

    def _place(self) -> str:
        """Where the graph's first op was written."""
        traces = (node.stack_trace for node in self._module.graph.nodes if node.op != "placeholder")
        first = next(filter(None, traces), "").strip().partition("\n")[0]
        return f"the graph that starts at {first.removeprefix('File ')}" if first else "a graph"

    def _require_apart(self, args: Sequence[Any], written: Sequence[int]) -> None:
        for n in written:
            for other, arg in enumerate(args):
                if other != n and torch.is_tensor(arg) and overlap(args[n], arg):
                    raise InputError(
                        f"{self._names[n]} is written to, and shares memory with "
                        f"{self._names[other]}. Pass a .clone() of one of them."
                    )


def _imported(model: Any, values: Mapping[str, Array]) -> Graph:
    try:
        return import_model(model, name="torch", values=values)
    except Unsupported as error:  # the rest of its message is advice for an ONNX file
        problem = str(error).partition(". ")[0].rstrip(".")
        if "Dropout" in problem or "Random" in problem:
            problem += ".\n  If the module has dropout, call .eval() on it"
        raise Unsupported(f"{problem}.\n  {ADVICE}") from error


def _is_wrapped_number(node: Any) -> bool:
    """TorchDynamo passes a float that varies as a tensor, which the graph then unwraps."""
    return bool(node.users) and all(user.target == "item" for user in node.users)


def _is_worth_packing(node: Any, example: Any) -> bool:
    """A parameter or a buffer, unless it is an embedding table, of which a call reads little."""
    is_buffer = node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
    is_table = all(user.target is torch.nn.functional.embedding for user in node.users)
    is_weight = isinstance(example, torch.nn.Parameter) or bool(is_buffer)
    return is_weight and not is_table and not _is_wrapped_number(node)


def _problem(names: Sequence[str], examples: Sequence[Any]) -> Unsupported | None:
    """Kept for the first call, because TorchDynamo would wrap an error, or even suppress it."""
    try:
        for name, example in zip(names, examples, strict=True):
            if torch.is_tensor(example):
                require_supported(example, name)
    except Unsupported as error:
        return error
    return None


def _plain_name(name: str) -> str:
    """`l_self_modules_fc_parameters_weight_` becomes `fc.weight`."""
    for part in ("_modules_", "_parameters_", "_buffers_"):
        name = name.replace(part, ".")
    return name.removeprefix("l_").removeprefix("self.").rstrip("_") or name


def _kind(arg: Any) -> Hashable:
    """TorchDynamo's own guards have checked dtypes, devices and whether gradients are on."""
    if torch.is_tensor(arg):
        return arg.shape, arg.stride()
    return repr(arg.item() if isinstance(arg, np.ndarray) else arg)


def _described(arg: Any) -> str:
    return f"shape {list(arg.shape)}" if torch.is_tensor(arg) else str(arg)
