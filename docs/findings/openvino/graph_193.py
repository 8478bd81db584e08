import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (uint8[2,1,1,2] x) => (uint8[2,1,1,1] out0)
   <uint8 "sum_pool.c" =  {0}, int64[8] "sum_pool.pad.c" =  {0,0,1,0,0,0,1,0}, int64[4] "sum_pool.slice.c" =  {0,0,0,0}, int64[4] "sum_pool.slice.c_1" =  {2,1,1,1}, int64[4] "sum_pool.slice.c_2" =  {0,1,2,3}, int64[4] "sum_pool.slice.c_3" =  {1,1,1,1}, int64[4] "sum_pool.slice_1.c" =  {0,0,0,1}, int64[4] "sum_pool.slice_1.c_1" =  {2,1,1,2}, int64[4] "sum_pool.slice_1.c_2" =  {0,1,2,3}, int64[4] "sum_pool.slice_1.c_3" =  {1,1,1,1}, int64[4] "sum_pool.slice_2.c" =  {0,0,1,0}, int64[4] "sum_pool.slice_2.c_1" =  {2,1,2,1}, int64[4] "sum_pool.slice_2.c_2" =  {0,1,2,3}, int64[4] "sum_pool.slice_2.c_3" =  {1,1,1,1}, int64[4] "sum_pool.slice_3.c" =  {0,0,1,1}, int64[4] "sum_pool.slice_3.c_1" =  {2,1,2,2}, int64[4] "sum_pool.slice_3.c_2" =  {0,1,2,3}, int64[4] "sum_pool.slice_3.c_3" =  {1,1,1,1}, int64[4] "sum_pool.slice_4.c" =  {0,0,2,0}, int64[4] "sum_pool.slice_4.c_1" =  {2,1,3,1}, int64[4] "sum_pool.slice_4.c_2" =  {0,1,2,3}, int64[4] "sum_pool.slice_4.c_3" =  {1,1,1,1}, int64[4] "sum_pool.slice_5.c" =  {0,0,2,1}, int64[4] "sum_pool.slice_5.c_1" =  {2,1,3,2}, int64[4] "sum_pool.slice_5.c_2" =  {0,1,2,3}, int64[4] "sum_pool.slice_5.c_3" =  {1,1,1,1}>
{
   ["sum_pool.pad.Cast"] "sum_pool.pad.Cast" = Cast <to: int = 6> (x)
   ["sum_pool.pad.Cast_1"] "sum_pool.pad.Cast_1" = Cast <to: int = 6> ("sum_pool.c")
   ["sum_pool.pad.Pad"] "sum_pool.pad.Pad" = Pad ("sum_pool.pad.Cast", "sum_pool.pad.c", "sum_pool.pad.Cast_1")
   ["sum_pool.pad.Cast_2"] "sum_pool.pad.Cast_2" = Cast <to: int = 2> ("sum_pool.pad.Pad")
   ["sum_pool.slice.Slice"] "sum_pool.slice.Slice" = Slice ("sum_pool.pad.Cast_2", "sum_pool.slice.c", "sum_pool.slice.c_1", "sum_pool.slice.c_2", "sum_pool.slice.c_3")
   ["sum_pool.slice_1.Slice"] "sum_pool.slice_1.Slice" = Slice ("sum_pool.pad.Cast_2", "sum_pool.slice_1.c", "sum_pool.slice_1.c_1", "sum_pool.slice_1.c_2", "sum_pool.slice_1.c_3")
   ["sum_pool.slice_2.Slice"] "sum_pool.slice_2.Slice" = Slice ("sum_pool.pad.Cast_2", "sum_pool.slice_2.c", "sum_pool.slice_2.c_1", "sum_pool.slice_2.c_2", "sum_pool.slice_2.c_3")
   ["sum_pool.slice_3.Slice"] "sum_pool.slice_3.Slice" = Slice ("sum_pool.pad.Cast_2", "sum_pool.slice_3.c", "sum_pool.slice_3.c_1", "sum_pool.slice_3.c_2", "sum_pool.slice_3.c_3")
   ["sum_pool.slice_4.Slice"] "sum_pool.slice_4.Slice" = Slice ("sum_pool.pad.Cast_2", "sum_pool.slice_4.c", "sum_pool.slice_4.c_1", "sum_pool.slice_4.c_2", "sum_pool.slice_4.c_3")
   ["sum_pool.slice_5.Slice"] "sum_pool.slice_5.Slice" = Slice ("sum_pool.pad.Cast_2", "sum_pool.slice_5.c", "sum_pool.slice_5.c_1", "sum_pool.slice_5.c_2", "sum_pool.slice_5.c_3")
   ["sum_pool.add.Add"] "sum_pool.add.Add" = Add ("sum_pool.slice.Slice", "sum_pool.slice_1.Slice")
   ["sum_pool.add_1.Add"] "sum_pool.add_1.Add" = Add ("sum_pool.add.Add", "sum_pool.slice_2.Slice")
   ["sum_pool.add_2.Add"] "sum_pool.add_2.Add" = Add ("sum_pool.add_1.Add", "sum_pool.slice_3.Slice")
   ["sum_pool.add_3.Add"] "sum_pool.add_3.Add" = Add ("sum_pool.add_2.Add", "sum_pool.slice_4.Slice")
   ["sum_pool.add_4.Add"] "sum_pool.add_4.Add" = Add ("sum_pool.add_3.Add", "sum_pool.slice_5.Slice")
   out0 = Identity ("sum_pool.add_4.Add")
}
""")
inputs = {"x": np.array([[[[1, 3]]], [[[14, 255]]]], "uint8")}
expected = [np.array([[[[4]]], [[[13]]]], "uint8")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
