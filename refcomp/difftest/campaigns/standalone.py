"""A finding about another system, as a script that its maintainers can run without refcomp."""

from __future__ import annotations

from refcomp.difftest.generating.case import Case
from refcomp.difftest.programs.script import literal
from refcomp.interpreter import run

IMPORTS = {
    "onnxruntime": "import onnxruntime",
    "openvino": "import openvino",
    "tvm": "import tvm\nfrom tvm.relax.frontend.onnx import from_onnx",
}
RUNNERS = {
    "onnxruntime": """\
found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)""",
    "openvino": """\
core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()""",
    "tvm": """\
module = tvm.relax.transform.DecomposeOpsForInference()(from_onnx(model))
machine = tvm.relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())
found = machine["main"](*map(tvm.runtime.tensor, inputs.values()))
found = [x.numpy() for x in ([found] if len(expected) == 1 else found)]""",
}
SCRIPT = """\
import numpy as np
import onnx.parser
{imports}

model = onnx.parser.parse_model({text})
inputs = {{{inputs}}}
expected = [{expected}]

{runner}

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
"""


def standalone_script(target: str, case: Case) -> str:
    import onnx.printer  # onnx takes a while to import

    from refcomp.onnx import to_model

    model = to_model(case.graph)
    lines = map(str.rstrip, onnx.printer.to_text(model).splitlines())
    text = "\n".join(lines).replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    given = zip(model.graph.input, case.inputs, strict=True)
    return SCRIPT.format(
        text=f'"""\n{text}\n"""',
        inputs=", ".join(f"{value.name!r}: {literal(x)}" for value, x in given),
        expected=", ".join(map(literal, run(case.graph, case.inputs))),
        imports=IMPORTS[target],
        runner=RUNNERS[target],
    )
