import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (uint32[1,1] x_2) => (bool[1,1] out0)
   <uint32 c_1 =  {0}>
{
   ["greater.Greater"] "greater.Greater" = Greater (c_1, x_2)
   out0 = Identity ("greater.Greater")
}
""")
inputs = {"x_2": np.array([[3944045934]], "uint32")}
expected = [np.array([[False]], "bool")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
