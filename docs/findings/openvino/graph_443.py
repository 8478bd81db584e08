import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (int32[1,1] x) => (int32[1,1] max)
   <int64[1] "max.c" =  {1}>
{
   ["max.ReduceMax"] "max.ReduceMax" = ReduceMax <keepdims: int = 1> (x, "max.c")
   max = Identity ("max.ReduceMax")
}
""")
inputs = {"x": np.array([[2147483646]], "int32")}
expected = [np.array([[2147483646]], "int32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
