import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[1] x_1) => (float[6] out0)
   <float c_1 =  {-0}, int64[2] "pad.c" =  {3,2}>
{
   ["pad.Pad"] "pad.Pad" = Pad (x_1, "pad.c", c_1)
   out0 = Identity ("pad.Pad")
}
""")
inputs = {"x_1": np.array([1.0], "float32")}
expected = [np.array([-0.0, -0.0, -0.0, 1.0, -0.0, -0.0], "float32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
