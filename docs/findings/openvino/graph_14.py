import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (int8[1,2] x) => (int8[1] sum)
   <int64[2] "sum.slice.c" =  {0,0}, int64[2] "sum.slice.c_1" =  {1,1}, int64[2] "sum.slice.c_2" =  {0,1}, int64[2] "sum.slice.c_3" =  {1,1}, int64[2] "sum.slice_1.c" =  {1,0}, int64[2] "sum.slice_1.c_1" =  {2,1}, int64[2] "sum.slice_1.c_2" =  {0,1}, int64[2] "sum.slice_1.c_3" =  {1,1}, int64[1] "sum.reshape.c" =  {1}>
{
   ["sum.transpose.Transpose"] "sum.transpose.Transpose" = Transpose <perm: ints = [1, 0]> (x)
   ["sum.slice.Slice"] "sum.slice.Slice" = Slice ("sum.transpose.Transpose", "sum.slice.c", "sum.slice.c_1", "sum.slice.c_2", "sum.slice.c_3")
   ["sum.slice_1.Slice"] "sum.slice_1.Slice" = Slice ("sum.transpose.Transpose", "sum.slice_1.c", "sum.slice_1.c_1", "sum.slice_1.c_2", "sum.slice_1.c_3")
   ["sum.add.Add"] "sum.add.Add" = Add ("sum.slice.Slice", "sum.slice_1.Slice")
   ["sum.reshape.Reshape"] "sum.reshape.Reshape" = Reshape ("sum.add.Add", "sum.reshape.c")
   sum = Identity ("sum.reshape.Reshape")
}
""")
inputs = {"x": np.array([[99, 72]], "int8")}
expected = [np.array([-85], "int8")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
