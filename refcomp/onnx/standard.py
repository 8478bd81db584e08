"""Operators that ONNX itself defines by a *function body*: a list of simpler operators.

One that has no converter is imported as its body, just as a model's own function is. Softsign's is
`Div(x, Add(1, Abs(x)))`. A *context-dependent* body is written for one node's attributes and types.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import onnx

from refcomp.ir.errors import Unsupported
from refcomp.onnx.tensors import ELEMENT_TYPES, dims_for

_NOT_EXPANDED = ("Bernoulli", "SequenceMap")  # their bodies need random numbers, and sequences


def has_body(operator: str, opset: int) -> bool:
    if operator in _NOT_EXPANDED or not 0 < opset <= onnx.defs.onnx_opset_version():
        return False
    if not onnx.defs.has(operator, opset):
        return False
    schema: Any = onnx.defs.get_schema(operator, opset)
    return bool(schema.has_function or schema.has_context_dependent_function)


def body_of(
    call: onnx.NodeProto, opset: int, inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> onnx.FunctionProto:
    """The newest body of the operator's version at `opset`, with its attributes' defaults."""
    schema: Any = onnx.defs.get_schema(call.op_type, opset)
    types = [
        onnx.TypeProto()
        if x is None
        else onnx.helper.make_tensor_type_proto(ELEMENT_TYPES[x.dtype], dims_for(x.value.shape))
        for x in inputs
    ]
    node = _checked(schema, call, types, attrs)
    if versions := schema.context_dependent_function_opset_versions:
        serialized = schema.get_context_dependent_function_with_opset_version(
            max(versions), node.SerializeToString(), [t.SerializeToString() for t in types]
        )
    else:
        serialized = schema.get_function_with_opset_version(max(schema.function_opset_versions))
    if not serialized:
        raise Unsupported("ONNX defines no function body for these attributes and dtypes")
    body: onnx.FunctionProto = onnx.FunctionProto.FromString(serialized)
    defaults = [attribute.default_value for attribute in schema.attributes.values()]
    body.attribute_proto.extend(default for default in defaults if default.name)
    return body


def _checked(
    schema: Any,
    call: onnx.NodeProto,
    types: Sequence[onnx.TypeProto],
    attrs: Mapping[str, Any],
) -> onnx.NodeProto:
    """The node, with values for attributes that were references. A body assumes a valid node."""
    if unknown := attrs.keys() - schema.attributes.keys():
        raise Unsupported(f"the attribute {min(unknown)!r} is not supported")
    node = onnx.helper.make_node(call.op_type, call.input, call.output)
    for name, value in attrs.items():
        declared: Any = int(schema.attributes[name].type)
        node.attribute.append(onnx.helper.make_attribute(name, value, attr_type=declared))
    named = {name: found for name, found in zip(node.input, types, strict=True) if name}
    try:
        onnx.shape_inference.infer_node_outputs(schema, node, named)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(str(error).splitlines()[0]) from None
    return node
