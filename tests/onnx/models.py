"""Small ONNX models for tests, written in ONNX's own text syntax."""

import numpy as np
import onnx

from refcomp.backend import Backend


def model(signature, body, opset=20):
    header = f'<ir_version: 9, opset_import: ["" : {opset}]>'
    return onnx.parser.parse_model(f"{header} main {signature} {{ {body} }}")


def run_node(operator, *inputs, opset=20, outputs=1, engine="interpreter", **attrs):
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    node = onnx.helper.make_node(operator, names, [f"y{n}" for n in range(outputs)], **attrs)
    arrays = [np.asarray(x) for x in inputs if x is not None]
    results = Backend.run_node(node, arrays, engine=engine, opset_version=opset)
    return results[0] if outputs == 1 else results


def F(*elements):
    return np.array(elements, np.float32)
