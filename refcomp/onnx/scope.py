"""Converting a list of ONNX nodes: the main graph, a function, a branch or a loop's body."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from refcomp.ir.errors import FormatError, GraphError, RefcompError, TraceError, Unsupported
from refcomp.ir.types import Array, is_float
from refcomp.onnx.folding import Folding, active
from refcomp.onnx.functions import Functions, operator_of, opset_of, require_shallow
from refcomp.onnx.narrow import rounds_once
from refcomp.onnx.registry import find_converter
from refcomp.onnx.standard import body_of
from refcomp.onnx.tensors import DataFolder, read_sparse, read_tensor
from refcomp.tracing.tracer import Tracer, lift


@dataclass(frozen=True)
class Scope:
    """What names mean in one list of nodes. A branch or a loop also sees those around it."""

    recording: Folding
    functions: Functions
    folder: DataFolder | None
    opset: int
    known: ChainMap[str, Any] = field(default_factory=ChainMap)
    arguments: Mapping[str, Any] = field(
        default_factory=dict
    )  # the attributes of a function's call
    callers: tuple[str, ...] = ()  # the names of the calls, Ifs and loops that lead here

    def find(self, name: str) -> Any:
        if not name:  # an optional input that is left out
            return None
        if name not in self.known:
            raise FormatError(f"the value {name} is used, but nothing before it computes it")
        return self.known[name]

    def define(self, name: str, array: Array) -> None:
        self.known[name] = Tracer(self.recording, self.recording.builder.constant(array, name))

    def run_graph(self, graph: onnx.GraphProto) -> list[Tracer]:
        """The graph's outputs. A name that is defined here already overrides its initializer."""
        given = set(self.known.maps[0])
        wanted = _names_read(graph) - given
        for tensor in graph.initializer:
            if tensor.name in wanted:
                self.define(tensor.name, read_tensor(tensor, self.folder))
                if is_float((weight := self.known[tensor.name].value).dtype):
                    self.recording.root.weights.add(weight.name)
                    self.recording.labels[weight] = weight.name
        for sparse in graph.sparse_initializer:
            if sparse.values.name in wanted:
                self.define(sparse.values.name, read_sparse(sparse, self.folder))
        self._run(graph.node)
        return [lift(self.find(info.name)) for info in graph.output]

    def _run(self, nodes: Sequence[onnx.NodeProto]) -> None:
        require_shallow(len(self.callers))
        for node in nodes:
            if not all(isinstance(name, str) for name in (node.name, *node.output)):
                raise FormatError("a name is not UTF-8. Is the file damaged?")
            label = "/".join([*self.callers, _label(node)])
            origin = f"ONNX {node.op_type} {label}"
            self.recording.origins, self.recording.prefix = [origin], label
            with blaming(origin):
                results = self._convert(node)
            self.known.update(results)
            for output, result in results.items():
                name = label if len(results) == 1 else "/".join([*self.callers, output])
                self.recording.labels.setdefault(result.value, name)

    def _convert(self, node: onnx.NodeProto) -> dict[str, Tracer]:
        """The node's outputs, by name."""
        wanted = list(node.output)
        while wanted and not wanted[-1]:
            wanted.pop()
        try:
            with np.errstate(all="ignore"):
                given = self._apply(node)
                every = given if isinstance(given, Iterator) else [given]
                results = [(name, lift(x)) for name, x in zip(wanted, every, strict=False)]
        except RefcompError:
            raise
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
            problem = str(error).rpartition("() ")[2]
            if unknown := problem.partition("unexpected keyword argument ")[2]:
                raise Unsupported(f"the attribute {unknown} is not supported") from None
            raise FormatError(f"it is not valid: {problem}") from None
        if len(results) < len(wanted):
            raise Unsupported(
                f"it has {len(wanted)} outputs, and only {len(results)} can be computed"
            )
        return {name: result for name, result in results if name}

    def _apply(self, node: onnx.NodeProto) -> Any:
        attrs = self._attributes(node.attribute, node)
        inputs = [self.find(name) for name in node.input]
        if function := self.functions.called_by(node):
            return self._inline(function, node, inputs, attrs)
        if node.op_type == "Split":  # the one operator whose meaning depends on this count
            attrs.setdefault("num_outputs", len(node.output))
        if converter := find_converter(operator_of(node), self.opset):
            return converter(*inputs, **attrs)
        return rounds_once(lambda *wide: self._expand(node, wide, attrs))(*inputs)

    def _expand(
        self, node: onnx.NodeProto, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> Iterator[Any]:
        """An operator that has no converter is its function body."""
        body = body_of(node, self.opset, inputs, attrs)
        self.functions.require_converters(body.node, opset_of(body.opset_import, self.opset))
        return self._inline(body, node, inputs, attrs)

    def _inline(
        self,
        function: onnx.FunctionProto,
        call: onnx.NodeProto,
        inputs: Sequence[Any],
        attrs: Mapping[str, Any],
    ) -> Iterator[Any]:
        """A function's body sees only its parameters. Those that the call leaves out are None."""
        if len(inputs) > len(function.input):
            raise ValueError(f"it has {len(inputs)} inputs, for {len(function.input)} parameters")
        defaults = self._attributes(function.attribute_proto, call)
        if unknown := attrs.keys() - {*function.attribute, *defaults}:
            raise ValueError(f"the function has no attribute {min(unknown)}")
        passed = dict(zip(function.input, inputs, strict=False))
        body = replace(
            self,
            opset=opset_of(function.opset_import, self.opset),
            known=ChainMap(passed, dict.fromkeys(function.input)),
            arguments={**defaults, **attrs},
            callers=(*self.callers, _label(call)),
        )
        body._run(function.node)
        return map(body.find, function.output)

    def _attributes(
        self, attributes: Sequence[onnx.AttributeProto], node: onnx.NodeProto
    ) -> dict[str, Any]:
        """Inside a function, an attribute may refer to one of the call's, which may be absent."""
        attrs = {}
        for attr in attributes:
            if not attr.ref_attr_name:
                attrs[attr.name] = self._attribute(attr, node)
            elif attr.ref_attr_name in self.arguments:
                attrs[attr.name] = self.arguments[attr.ref_attr_name]
        return attrs

    def _attribute(self, attr: onnx.AttributeProto, node: onnx.NodeProto) -> Any:
        match value := onnx.helper.get_attribute_value(attr):
            case onnx.TensorProto():
                return read_tensor(value, self.folder)
            case onnx.SparseTensorProto():
                return read_sparse(value, self.folder)
            case onnx.GraphProto():  # converted only if the operator calls it
                return Body(value, replace(self, callers=(*self.callers, _label(node))))
            case bytes():
                return value.decode()
        return value


@dataclass(frozen=True)
class Body:
    """A graph that is an attribute. Calling it converts its nodes, into the active recording."""

    graph: onnx.GraphProto
    around: Scope

    def __call__(self, *inputs: Any) -> list[Tracer]:
        around, names = self.around, [info.name for info in self.graph.input]
        if len(inputs) != len(names):
            raise ValueError(f"its body takes {len(names)} inputs, and is given {len(inputs)}")
        around.functions.require_converters(self.graph.node, around.opset)
        known = around.known.new_child(dict(zip(names, inputs, strict=True)))
        return replace(around, recording=active(), known=known).run_graph(self.graph)


def _label(node: onnx.NodeProto) -> str:
    return node.name or "".join(node.output[:1])


def _names_read(graph: onnx.GraphProto) -> set[str]:
    names = {info.name for info in graph.output}
    for node in graph.node:
        names.update(node.input, *(_names_read(a.g) for a in node.attribute if a.HasField("g")))
    return names


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Put `place` before an error's message. A broken shape rule is here the file's fault."""
    try:
        yield
    except (GraphError, TraceError) as error:
        raise FormatError(f"{place}: {str(error).splitlines()[0]}") from None
    except RefcompError as error:
        error.args = (f"{place}: {error}",)
        raise
