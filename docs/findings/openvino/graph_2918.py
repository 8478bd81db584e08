import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (uint32[3,1,3] x) => (uint32[3,1,1] max_pool)
   <uint32 "max_pool.c" =  {0}, int64[6] "max_pool.pad.c" =  {0,0,0,0,0,0}, int64[3] "max_pool.slice.c" =  {0,0,0}, int64[3] "max_pool.slice.c_1" =  {3,1,4}, int64[3] "max_pool.slice.c_2" =  {0,1,2}, int64[3] "max_pool.slice.c_3" =  {1,1,2}, int64[3] "max_pool.slice_1.c" =  {0,0,0}, int64[3] "max_pool.slice_1.c_1" =  {3,1,1}, int64[3] "max_pool.slice_1.c_2" =  {0,1,2}, int64[3] "max_pool.slice_1.c_3" =  {1,1,1}, int64[3] "max_pool.slice_2.c" =  {0,0,2}, int64[3] "max_pool.slice_2.c_1" =  {3,1,3}, int64[3] "max_pool.slice_2.c_2" =  {0,1,2}, int64[3] "max_pool.slice_2.c_3" =  {1,1,1}>
{
   ["max_pool.pad.Cast"] "max_pool.pad.Cast" = Cast <to: int = 7> (x)
   ["max_pool.pad.Cast_1"] "max_pool.pad.Cast_1" = Cast <to: int = 7> ("max_pool.c")
   ["max_pool.pad.Pad"] "max_pool.pad.Pad" = Pad ("max_pool.pad.Cast", "max_pool.pad.c", "max_pool.pad.Cast_1")
   ["max_pool.pad.Cast_2"] "max_pool.pad.Cast_2" = Cast <to: int = 12> ("max_pool.pad.Pad")
   ["max_pool.slice.Slice"] "max_pool.slice.Slice" = Slice ("max_pool.pad.Cast_2", "max_pool.slice.c", "max_pool.slice.c_1", "max_pool.slice.c_2", "max_pool.slice.c_3")
   ["max_pool.slice_1.Slice"] "max_pool.slice_1.Slice" = Slice ("max_pool.slice.Slice", "max_pool.slice_1.c", "max_pool.slice_1.c_1", "max_pool.slice_1.c_2", "max_pool.slice_1.c_3")
   ["max_pool.slice_2.Slice"] "max_pool.slice_2.Slice" = Slice ("max_pool.pad.Cast_2", "max_pool.slice_2.c", "max_pool.slice_2.c_1", "max_pool.slice_2.c_2", "max_pool.slice_2.c_3")
   ["max_pool.maximum.Cast"] "max_pool.maximum.Cast" = Cast <to: int = 7> ("max_pool.slice_1.Slice")
   ["max_pool.maximum.Cast_1"] "max_pool.maximum.Cast_1" = Cast <to: int = 7> ("max_pool.slice_2.Slice")
   ["max_pool.maximum.Max"] "max_pool.maximum.Max" = Max ("max_pool.maximum.Cast", "max_pool.maximum.Cast_1")
   ["max_pool.maximum.Cast_2"] "max_pool.maximum.Cast_2" = Cast <to: int = 12> ("max_pool.maximum.Max")
   max_pool = Identity ("max_pool.maximum.Cast_2")
}
""")
inputs = {"x": np.array([[[4294967294, 0, 30]], [[36, 21, 15]], [[0, 38, 1]]], "uint32")}
expected = [np.array([[[4294967294]], [[36]], [[1]]], "uint32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
