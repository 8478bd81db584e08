import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[0,1,1,1] x) => (float[0,1,1,1] prod)
   <float[0,1,1,1] "prod.c" =  {}>
{
   prod = Identity ("prod.c")
}
""")
inputs = {"x": np.zeros((0, 1, 1, 1), "float32")}
expected = [np.zeros((0, 1, 1, 1), "float32")]

model.graph.initializer[0].raw_data = b""  # as onnx.numpy_helper.from_array leaves it
core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
