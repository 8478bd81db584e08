"""On float16 and bfloat16, an operator gives its float32 result, rounded once."""

import numpy as np
import onnx
import pytest

from refcomp.backend import Backend
from refcomp.ir.types import NARROW_FLOATS, as_dtype, is_float
from refcomp.onnx.functions import opset_of
from refcomp.onnx.tensors import ELEMENT_TYPES
from tests.onnx import conformance
from tests.onnx.models import run_node

FLOAT32 = onnx.TensorProto.FLOAT
# Each has an attribute that names a dtype, or holds several operators.
OTHERS = {"Cast", "CastLike", "EyeLike", "If", "Loop", "Scan"}


def narrowed_inputs(case, dtype):
    """The case's inputs, with every float32 that the operator allows to be narrow made so."""
    node = case.model.graph.node[0]
    schema = onnx.defs.get_schema(node.op_type, opset_of(case.model.opset_import))
    given = zip(case.model.graph.input, case.data_sets[0][0], strict=True)
    arrays = {info.name: conformance.as_array(x) for info, x in given}
    for position, name in enumerate(node.input):
        allowed = schema.inputs[min(position, len(schema.inputs) - 1)].types
        if name in arrays and arrays[name].dtype == np.float32 and "tensor(float16)" in allowed:
            arrays[name] = arrays[name].astype(dtype)
    return [arrays.get(name) for name in node.input], schema


def assert_rounds_once(case, dtype):
    """Returns whether the case has anything to narrow."""
    with np.errstate(over="ignore"):
        inputs, schema = narrowed_inputs(case, dtype)
    if not any(x is not None and x.dtype == dtype for x in inputs):
        return False
    node = case.model.graph.node[0]
    narrow = [x for x in inputs if x is not None]
    wide = [x.astype(np.float32) if x.dtype == dtype else x for x in narrow]
    options = {"engine": "interpreter", "opset_version": opset_of(case.model.opset_import)}
    got, expected = (Backend.run_node(node, given, **options) for given in (narrow, wide))
    outputs = [
        schema.outputs[min(n, len(schema.outputs) - 1)] for n, y in enumerate(node.output) if y
    ]
    for y, exact, declared in zip(got, expected, outputs, strict=True):
        if is_float(exact.dtype) and "tensor(float16)" in declared.types:
            assert y.dtype == dtype, case.name
            with np.errstate(over="ignore"):
                y, exact = y.astype(np.float32), exact.astype(dtype).astype(np.float32)
        np.testing.assert_array_equal(y, exact, err_msg=case.name, strict=True)
    return True


def float32_cases():
    for case in conformance.cases():
        graph = case.model.graph
        types = {info.type.tensor_type.elem_type for info in graph.input}
        others = {
            ELEMENT_TYPES[dtype] for dtype in (*map(as_dtype, NARROW_FLOATS), np.dtype(float))
        }
        single = len(graph.node) == 1 and not graph.initializer
        if (
            single
            and graph.node[0].op_type not in OTHERS
            and FLOAT32 in types
            and not types & others
        ):
            yield case


@pytest.mark.parametrize("dtype", [*map(as_dtype, NARROW_FLOATS)], ids=str)
def test_every_operator_rounds_once(dtype):
    one_each = {case.model.graph.node[0].op_type: case for case in [*float32_cases()][::-1]}
    assert sum(assert_rounds_once(case, dtype) for case in one_each.values()) > 80


def test_a_formula_does_not_overflow_on_the_way():
    assert run_node("ReduceL2", np.float16([300, 400])).tolist() == [500]


def test_the_maximum_of_nothing_is_minus_infinity():
    nothing = np.zeros(0, as_dtype("bfloat16"))
    assert float(run_node("ReduceMax", nothing, keepdims=0)) == -np.inf
