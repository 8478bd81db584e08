import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[1] x_1, float[1] log) => (bool[1] out0) {
   ["greater_equal.GreaterOrEqual"] "greater_equal.GreaterOrEqual" = GreaterOrEqual (log, x_1)
   out0 = Identity ("greater_equal.GreaterOrEqual")
}
""")
inputs = {"x_1": np.array([1.0], "float32"), "log": np.array([np.nan], "float32")}
expected = [np.array([False], "bool")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
