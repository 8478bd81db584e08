import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[1,1,1] max_pool) => (float[1,1,1] relu) {
   ["relu.Relu"] "relu.Relu" = Relu (max_pool)
   relu = Identity ("relu.Relu")
}
""")
inputs = {"max_pool": np.array([[[np.nan]]], "float32")}
expected = [np.array([[[np.nan]]], "float32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
