"""The functions that a model defines, and which operators it needs once they are inlined."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import onnx

from refcomp.ir.errors import FormatError, Unsupported
from refcomp.ir.limits import MOST_NESTING, require_nodes_fit
from refcomp.onnx.advice import what_to_try
from refcomp.onnx.registry import CONVERTERS, find_converter
from refcomp.onnx.standard import has_body

_DOMAINS = ("", "ai.onnx")
Key: TypeAlias = tuple[str, str, str]  # domain, name and overload


def opset_of(imports: Iterable[onnx.OperatorSetIdProto], default: int = 0) -> int:
    return int(max((o.version for o in imports if o.domain in _DOMAINS), default=default))


def operator_of(node: onnx.NodeProto) -> str:
    """Its name in the table of converters: `Add`, or `com.microsoft.MatMulNBits`."""
    return f"{node.op_type}" if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"


def is_supported(operator: str, opset: int) -> bool:
    return find_converter(operator, opset) is not None or has_body(operator, opset)


def supported_operators() -> list[str]:
    """Some have a converter, and the others a function body in the installed onnx."""
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    opset = onnx.defs.onnx_opset_version()
    return sorted({*CONVERTERS, *(name for name in standard if has_body(name, opset))})


def require_shallow(depth: int) -> None:
    if depth > MOST_NESTING:
        raise Unsupported(f"functions and branches nest over the limit of {MOST_NESTING} deep")


class Functions:
    """A model's own functions. A call is imported as the function's body, that is, inlined."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._defined = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._sizes: dict[Key, int] = {}

    def called_by(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        return self._defined.get(_key(node))

    def inlined_size(self, nodes: Sequence[onnx.NodeProto], callers: tuple[Key, ...] = ()) -> int:
        """How many nodes there are to convert, counted without inlining anything.

        If `f1` calls `f0` twice, `f2` calls `f1` twice, and so on, `f30` has over 2**30.
        """
        require_shallow(len(callers))
        require_nodes_fit(size := len(nodes))
        for node in nodes:
            key = _key(node)
            for branch in (attr.g for attr in node.attribute if attr.HasField("g")):
                size += self.inlined_size(branch.node, (*callers, key))
            if function := self.called_by(node):
                if key in callers:
                    raise FormatError(f"the function {function.name} calls itself")
                if key not in self._sizes:
                    self._sizes[key] = self.inlined_size(function.node, (*callers, key))
                size += self._sizes[key]
        return size

    def require_converters(self, nodes: Sequence[onnx.NodeProto], opset: int) -> None:
        """One refusal that lists every missing operator. A branch is checked when it is taken."""
        missing: Counter[str] = Counter()
        pending, seen = [(nodes, opset)], set()
        while pending:
            body, version = pending.pop()
            for node in body:
                if function := self.called_by(node):
                    if _key(node) not in seen:
                        seen.add(_key(node))
                        pending.append((function.node, opset_of(function.opset_import, version)))
                elif not is_supported(operator_of(node), version):
                    missing[operator_of(node)] += 1
        if missing:
            listed = ", ".join(f"{name} ({count})" for name, count in sorted(missing.items()))
            problem = f"these operators are not supported at opset {opset}: {listed}"
            raise Unsupported(f"{problem}. {what_to_try(missing, opset)}")


def _key(node: onnx.NodeProto) -> Key:
    return node.domain, node.op_type, node.overload
