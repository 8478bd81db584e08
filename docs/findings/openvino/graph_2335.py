import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[1,1] x_1, float[1] x_3) => (float[1,1] out0)
   <float[1] c =  {0.061381802}, float[1] c_1 =  {0}, float[1] c_2 =  {3.4028235e+38}>
{
   ["batch_norm.BatchNormalization"] "batch_norm.BatchNormalization" = BatchNormalization <epsilon: float = 1e-05> (x_1, c_2, x_3, c, c_1)
   out0 = Identity ("batch_norm.BatchNormalization")
}
""")
inputs = {"x_1": np.array([[1.0]], "float32"), "x_3": np.array([1.0], "float32")}
expected = [np.array([[np.inf]], "float32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
