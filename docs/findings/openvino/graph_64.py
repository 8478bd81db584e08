import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (int8[1,2,1,1] where) => (int8[1,2,1,1] out0)
   <int64[4] "cumprod_3.slice.c" =  {0,0,0,0}, int64[4] "cumprod_3.slice.c_1" =  {1,1,1,1}, int64[4] "cumprod_3.slice.c_2" =  {0,1,2,3}, int64[4] "cumprod_3.slice.c_3" =  {1,1,1,1}, int64[4] "cumprod_3.slice_1.c" =  {0,1,0,0}, int64[4] "cumprod_3.slice_1.c_1" =  {1,2,1,1}, int64[4] "cumprod_3.slice_1.c_2" =  {0,1,2,3}, int64[4] "cumprod_3.slice_1.c_3" =  {1,1,1,1}>
{
   ["cumprod_3.slice.Slice"] "cumprod_3.slice.Slice" = Slice (where, "cumprod_3.slice.c", "cumprod_3.slice.c_1", "cumprod_3.slice.c_2", "cumprod_3.slice.c_3")
   ["cumprod_3.slice_1.Slice"] "cumprod_3.slice_1.Slice" = Slice (where, "cumprod_3.slice_1.c", "cumprod_3.slice_1.c_1", "cumprod_3.slice_1.c_2", "cumprod_3.slice_1.c_3")
   ["cumprod_3.multiply.Mul"] "cumprod_3.multiply.Mul" = Mul ("cumprod_3.slice.Slice", "cumprod_3.slice_1.Slice")
   ["cumprod_3.concatenate.Concat"] "cumprod_3.concatenate.Concat" = Concat <axis: int = 1> ("cumprod_3.slice.Slice", "cumprod_3.multiply.Mul")
   out0 = Identity ("cumprod_3.concatenate.Concat")
}
""")
inputs = {"where": np.array([[[[-128]], [[-128]]]], "int8")}
expected = [np.array([[[[-128]], [[0]]]], "int8")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
