"""ONNX's backend interface, so that ONNX's own tests and tools can run refcomp.

A graph's shapes are static and a model's need not be. A prepared model therefore keeps one program
for each set of input shapes, and for each value of the inputs that decide a shape.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from refcomp.interpreter import interpret
from refcomp.ir import Graph, TensorType, Value
from refcomp.ir.errors import InputError, Unsupported
from refcomp.ir.inputs import bind_inputs
from refcomp.ir.types import Array
from refcomp.onnx import import_model
from refcomp.onnx.folding import NeedsValues
from refcomp.onnx.importer import model_inputs, supported_opset
from refcomp.onnx.registry import NEWEST_OPSET
from refcomp.onnx.tensors import ELEMENT_TYPES, dtype_of

__all__ = ["Backend", "PreparedModel"]

ENGINES = ("jit", "interpreter")
MOST_PROGRAMS = 32  # kept for one model; the least recently used goes first


class PreparedModel(base.BackendRep):
    """What `Backend.prepare` returns. Programs are built on first use."""

    def __init__(self, model: onnx.ModelProto, engine: str, options: Mapping[str, Any]) -> None:
        supported_opset(model)
        self._model, self._engine, self._options = model, engine, options
        self._dtypes = {info.name: _declared_dtype(info) for info in model_inputs(model)}
        self._outputs = base.namedtupledict("Outputs", [info.name for info in model.graph.output])
        self._deciding: frozenset[str] = frozenset()  # the inputs found to decide a shape
        self._programs: dict[Any, Callable[..., Any]] = {}
        self._lock = threading.Lock()

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Run on a list of arrays, or a mapping by name. Results index by position or by name."""
        arrays = self._checked(inputs)
        with self._lock:
            program = self._program(arrays)
            data = [array for name, array in arrays.items() if name not in self._deciding]
        results = program(*data)
        return self._outputs(*(results if isinstance(results, tuple) else [results]))

    def _checked(self, inputs: Any) -> dict[str, Array]:
        names = list(self._dtypes)
        if not isinstance(inputs, Mapping):
            inputs = [inputs] if isinstance(inputs, np.ndarray | np.generic) else list(inputs)
            if len(inputs) != len(names):
                raise InputError(f"got {len(inputs)} inputs, but the model takes {names}")
            inputs = dict(zip(names, inputs, strict=True))
        # Only names and dtypes are checked here. The import checks the shapes.
        types = [TensorType(np.shape(inputs.get(n, 0)), self._dtypes[n]) for n in names]
        return dict(zip(names, bind_inputs(list(map(Value, names, types)), [inputs]), strict=True))

    def _program(self, arrays: Mapping[str, Array]) -> Callable[..., Any]:
        shapes = {name: array.shape for name, array in arrays.items()}
        while True:  # each round that fails adds an input to `_deciding`
            values = {name: array for name, array in arrays.items() if name in self._deciding}
            key = tuple(shapes.values()), tuple((n, a.tobytes()) for n, a in values.items())
            program = self._programs.pop(key, None)
            try:
                if program is None:
                    program = self._build(import_model(self._model, shapes, values=values))
            except NeedsValues as need:
                if not need.inputs & (arrays.keys() - self._deciding):
                    raise
                self._deciding |= need.inputs
                continue
            self._programs[key] = program
            if len(self._programs) > MOST_PROGRAMS:
                del self._programs[next(iter(self._programs))]
            return program

    def _build(self, graph: Graph) -> Callable[..., Any]:
        if self._engine == "interpreter":
            return functools.partial(interpret, graph)
        from refcomp.compiler import compile  # numba takes a while to import

        program: Callable[..., Any] = compile(graph, **self._options)
        return program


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
