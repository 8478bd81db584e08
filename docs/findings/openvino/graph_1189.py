import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (int8[1,1,1,1] x) => (int8[1,1,1,1] multiply)
   <int8[1,1,1,1] c =  {-29}>
{
   ["multiply.Mul"] "multiply.Mul" = Mul (c, x)
   multiply = Identity ("multiply.Mul")
}
""")
inputs = {"x": np.array([[[[70]]]], "int8")}
expected = [np.array([[[[18]]]], "int8")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
