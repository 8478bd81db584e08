import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed () => (float[1,1] out0)
   <float[1,1] c =  {1e-45}>
{
   ["transpose.Transpose"] "transpose.Transpose" = Transpose <perm: ints = [1, 0]> (c)
   out0 = Identity ("transpose.Transpose")
}
""")
inputs = {}
expected = [np.array([[1.401298464324817e-45]], "float32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
