import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (int8[1,1,1,1,2] where) => (int8[1,1,1,1,1] prod)
   <int64[2] "prod.reshape.c" =  {2,1}, int64[2] "prod.slice.c" =  {0,0}, int64[2] "prod.slice.c_1" =  {1,1}, int64[2] "prod.slice.c_2" =  {0,1}, int64[2] "prod.slice.c_3" =  {1,1}, int64[2] "prod.slice_1.c" =  {1,0}, int64[2] "prod.slice_1.c_1" =  {2,1}, int64[2] "prod.slice_1.c_2" =  {0,1}, int64[2] "prod.slice_1.c_3" =  {1,1}, int64[5] "prod.reshape_1.c" =  {1,1,1,1,1}>
{
   ["prod.transpose.Transpose"] "prod.transpose.Transpose" = Transpose <perm: ints = [4, 0, 1, 2, 3]> (where)
   ["prod.reshape.Reshape"] "prod.reshape.Reshape" = Reshape ("prod.transpose.Transpose", "prod.reshape.c")
   ["prod.slice.Slice"] "prod.slice.Slice" = Slice ("prod.reshape.Reshape", "prod.slice.c", "prod.slice.c_1", "prod.slice.c_2", "prod.slice.c_3")
   ["prod.slice_1.Slice"] "prod.slice_1.Slice" = Slice ("prod.reshape.Reshape", "prod.slice_1.c", "prod.slice_1.c_1", "prod.slice_1.c_2", "prod.slice_1.c_3")
   ["prod.multiply.Mul"] "prod.multiply.Mul" = Mul ("prod.slice.Slice", "prod.slice_1.Slice")
   ["prod.reshape_1.Reshape"] "prod.reshape_1.Reshape" = Reshape ("prod.multiply.Mul", "prod.reshape_1.c")
   prod = Identity ("prod.reshape_1.Reshape")
}
""")
inputs = {"where": np.array([[[[[127, 127]]]]], "int8")}
expected = [np.array([[[[[1]]]]], "int8")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
