import numpy as np
import onnx.parser
import tvm
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[1,1,1] x_2) => (float[1,1,2] max_pool_2)
   <float "max_pool_2.c" =  {-inf}, int64[6] "max_pool_2.pad.c" =  {0,0,2,0,0,1}, int64[3] "max_pool_2.slice.c" =  {0,0,0}, int64[3] "max_pool_2.slice.c_1" =  {1,1,4}, int64[3] "max_pool_2.slice.c_2" =  {0,1,2}, int64[3] "max_pool_2.slice.c_3" =  {1,1,2}, int64[3] "max_pool_2.slice_1.c" =  {0,0,1}, int64[3] "max_pool_2.slice_1.c_1" =  {1,1,5}, int64[3] "max_pool_2.slice_1.c_2" =  {0,1,2}, int64[3] "max_pool_2.slice_1.c_3" =  {1,1,2}, float "max_pool_2.maximum.c" =  {nan}>
{
   ["max_pool_2.pad.Pad"] "max_pool_2.pad.Pad" = Pad (x_2, "max_pool_2.pad.c", "max_pool_2.c")
   ["max_pool_2.slice.Slice"] "max_pool_2.slice.Slice" = Slice ("max_pool_2.pad.Pad", "max_pool_2.slice.c", "max_pool_2.slice.c_1", "max_pool_2.slice.c_2", "max_pool_2.slice.c_3")
   ["max_pool_2.slice_1.Slice"] "max_pool_2.slice_1.Slice" = Slice ("max_pool_2.pad.Pad", "max_pool_2.slice_1.c", "max_pool_2.slice_1.c_1", "max_pool_2.slice_1.c_2", "max_pool_2.slice_1.c_3")
   ["max_pool_2.maximum.IsNaN"] "max_pool_2.maximum.IsNaN" = IsNaN ("max_pool_2.slice.Slice")
   ["max_pool_2.maximum.IsNaN_1"] "max_pool_2.maximum.IsNaN_1" = IsNaN ("max_pool_2.slice_1.Slice")
   ["max_pool_2.maximum.Or"] "max_pool_2.maximum.Or" = Or ("max_pool_2.maximum.IsNaN", "max_pool_2.maximum.IsNaN_1")
   ["max_pool_2.maximum.Max"] "max_pool_2.maximum.Max" = Max ("max_pool_2.slice.Slice", "max_pool_2.slice_1.Slice")
   ["max_pool_2.maximum.Where"] "max_pool_2.maximum.Where" = Where ("max_pool_2.maximum.Or", "max_pool_2.maximum.c", "max_pool_2.maximum.Max")
   max_pool_2 = Identity ("max_pool_2.maximum.Where")
}
""")
inputs = {"x_2": np.array([[[1.0]]], "float32")}
expected = [np.array([[[-np.inf, 1.0]]], "float32")]

module = tvm.relax.transform.DecomposeOpsForInference()(from_onnx(model))
machine = tvm.relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())
found = machine["main"](*map(tvm.runtime.tensor, inputs.values()))
found = [x.numpy() for x in ([found] if len(expected) == 1 else found)]

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
