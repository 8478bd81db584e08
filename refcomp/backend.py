"""ONNX's backend interface, so that ONNX's own tests and tools can run refcomp.

A model's symbolic axes become dynamic where they can, so one program serves until a capacity is
outgrown. A prepared model keeps another program for each size of an axis that must be fixed, and
for each value of the inputs that decide a shape.
"""

from __future__ import annotations

import functools
import os
import threading
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.backend import base

from refcomp.interpreter import interpret
from refcomp.ir import Graph, TensorType, Value
from refcomp.ir.errors import InputError, Unsupported
from refcomp.ir.inputs import bind_inputs
from refcomp.ir.types import Array, Shape
from refcomp.kept import KeptPrograms
from refcomp.onnx.folding import NeedsValues
from refcomp.onnx.generalising import Generaliser, takes
from refcomp.onnx.importer import model_inputs, supported_opset
from refcomp.onnx.registry import NEWEST_OPSET
from refcomp.onnx.tensors import ELEMENT_TYPES, dtype_of

__all__ = ["Backend", "PreparedModel"]

ENGINES = ("jit", "interpreter")
MOST_SHOWN = 8  # elements of an input that decides a shape, in the warning about recompiling


class _Entry(NamedTuple):
    program: Callable[..., Any]
    fixed: Hashable  # the names of its inputs, and the values of those that became constants
    takes: Callable[[Mapping[str, Shape]], bool]


class PreparedModel(base.BackendRep):
    """What `Backend.prepare` returns. Programs are built on first use."""

    def __init__(self, model: onnx.ModelProto, engine: str, options: Mapping[str, Any]) -> None:
        supported_opset(model)
        self._generaliser, self._engine, self._options = Generaliser(model), engine, options
        self._inputs = {info.name: info for info in model.graph.input}
        self._required = {info.name: _declared_dtype(info) for info in model_inputs(model)}
        self._outputs = base.namedtupledict("Outputs", [info.name for info in model.graph.output])
        self._deciding: frozenset[str] = frozenset()  # the inputs found to decide a shape
        self._programs = KeptPrograms[_Entry](f"the model {model.graph.name}".strip())
        self._locks: dict[int, threading.Lock] = {}  # by process: a fork may copy one that is held

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Run on a list of arrays, or a mapping by name. Results index by position or by name."""
        arrays = self._checked(inputs)
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            program = self._program(arrays)
            data = [array for name, array in arrays.items() if name not in self._deciding]
        results = program(*data)
        return self._outputs(*(results if isinstance(results, tuple) else [results]))

    def _checked(self, inputs: Any) -> dict[str, Array]:
        if not isinstance(inputs, Mapping):
            inputs = self._named(
                [inputs] if isinstance(inputs, np.ndarray | np.generic) else inputs
            )
        names = [name for name in self._inputs if name in self._required or name in inputs]
        # Only names and dtypes are checked here. The import checks the shapes.
        types = [
            TensorType(np.shape(inputs.get(n, 0)), _declared_dtype(self._inputs[n])) for n in names
        ]
        return dict(zip(names, bind_inputs(list(map(Value, names, types)), [inputs]), strict=True))

    def _named(self, inputs: Iterable[Any]) -> dict[str, Any]:
        """A list holds either the inputs that have no default, or all of them."""
        given = list(inputs)
        for names in (self._required, self._inputs):
            if len(given) == len(names):
                return dict(zip(names, given, strict=True))
        problem = f"got {len(given)} inputs, but the model takes {list(self._required)}"
        if len(self._inputs) > len(self._required):
            problem += ". To override some of the inputs that have a default, pass a dict by name."
        raise InputError(problem)

    def _program(self, arrays: Mapping[str, Array]) -> Callable[..., Any]:
        while True:  # each round that fails adds an input to `_deciding`
            try:
                return self._entry(arrays).program
            except NeedsValues as need:
                if not need.inputs & (arrays.keys() - self._deciding):
                    raise
                self._deciding |= need.inputs

    def _entry(self, arrays: Mapping[str, Array]) -> _Entry:
        values = {name: array for name, array in arrays.items() if name in self._deciding}
        data = {name: array for name, array in arrays.items() if name not in values}
        shapes = {name: array.shape for name, array in data.items()}
        fixed = *data, *((name, a.shape, a.tobytes()) for name, a in values.items())
        key = fixed, *shapes.values()  # of a program that was first built for just this call
        found = self._programs.get(key) or self._programs.find(
            lambda entry: entry.fixed == fixed and entry.takes(shapes)
        )
        if found is not None:
            return found
        graph = self._generaliser.graph_for(data, values)
        entry = _Entry(self._build(graph), fixed, takes(graph))
        described = {name: _described(a, name in values) for name, a in arrays.items()}
        held: Any = graph if self._engine == "interpreter" else entry.program
        self._programs.add(key, entry, held, described, self._generaliser.obstacle)
        return entry

    def _build(self, graph: Graph) -> Callable[..., Any]:
        if self._engine == "interpreter":
            return functools.partial(interpret, graph)
        from refcomp.compiler import compile  # numba takes a while to import

        program: Callable[..., Any] = compile(graph, **self._options)
        return program


def _described(array: Array, decides: bool) -> str:
    """What a program depends on: an input's type and, if it decides a shape, its value."""
    if not decides:
        return str(TensorType.of(array))
    if array.size <= MOST_SHOWN:
        return str(array.tolist())
    return f"{TensorType.of(array)} with checksum {zlib.crc32(array.tobytes()):08x}"


def _declared_dtype(info: onnx.ValueInfoProto) -> Any:
    if not info.type.HasField("tensor_type"):
        raise Unsupported(f"input {info.name} is not a tensor")
    try:
        return dtype_of(info.type.tensor_type.elem_type)
    except Unsupported as error:
        raise Unsupported(f"input {info.name}: {error}") from None


class Backend(base.Backend):
    """`Backend.prepare(model, "CPU", engine="jit").run(inputs)`, or `engine="interpreter"`."""

    @classmethod
    def prepare(
        cls,
        model: onnx.ModelProto,
        device: str = "CPU",
        engine: str = "jit",
        options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> PreparedModel:
        """`options` go to `rc.compile`. Other keywords, from ONNX's test runner, are ignored."""
        if not isinstance(model, onnx.ModelProto):
            raise InputError(f"prepare takes a ModelProto, not a {type(model).__name__}")
        if engine not in ENGINES:
            raise InputError(f"engine must be {' or '.join(map(repr, ENGINES))}, not {engine!r}")
        if not cls.supports_device(device):
            raise Unsupported(f"refcomp runs on the CPU, not on {device}")
        return PreparedModel(model, engine, options or {})

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the operators and input dtypes are supported. A run may still be refused."""
        try:
            cls.prepare(model, device, **kwargs)
        except Unsupported:
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[Any],
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, at `opset_version` if that is given."""
        names = [name for name in node.input if name]
        if len(inputs) != len(names):
            raise InputError(f"got {len(inputs)} inputs, but the node takes {names}")
        arrays = dict(zip(names, map(np.asarray, inputs), strict=True))
        declared = [
            onnx.helper.make_tensor_value_info(name, ELEMENT_TYPES[TensorType.of(a).dtype], a.shape)
            for name, a in arrays.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opset = onnx.helper.make_opsetid("", kwargs.pop("opset_version", NEWEST_OPSET))
        graph = onnx.helper.make_graph([node], "node", declared, outputs)
        model = onnx.helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(arrays)
