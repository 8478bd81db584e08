import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (uint32[1,1,1,1] x) => (uint32[1,1,1] min)
   <int64[1] "min.c" =  {1}>
{
   ["min.Cast"] "min.Cast" = Cast <to: int = 7> (x)
   ["min.ReduceMin"] "min.ReduceMin" = ReduceMin <keepdims: int = 0> ("min.Cast", "min.c")
   ["min.Cast_1"] "min.Cast_1" = Cast <to: int = 12> ("min.ReduceMin")
   min = Identity ("min.Cast_1")
}
""")
inputs = {"x": np.array([[[[687665742]]]], "uint32")}
expected = [np.array([[[687665742]]], "uint32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
