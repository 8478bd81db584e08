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
fuzzed (double[1,1,1,1] x_2) => (double[1,1,1,1] arctan2)
   <double c =  {-0}, double "arctan2.c" =  {inf}, double "arctan2.c_1" =  {inf}, double "arctan2.c_2" =  {0}, double "arctan2.c_3" =  {0}, double "arctan2.c_4" =  {0}, double "arctan2.c_5" =  {1}, double "arctan2.c_6" =  {0}, double "arctan2.c_7" =  {1}, double "arctan2.c_8" =  {0}, double "arctan2.c_9" =  {2}, double "arctan2.c_10" =  {1}, double "arctan2.c_11" =  {0}, double "arctan2.c_12" =  {3.141592653589793}, double "arctan2.c_13" =  {0}, double "arctan2.c_14" =  {1}, double "arctan2.c_15" =  {0}, double "arctan2.c_16" =  {2}, double "arctan2.c_17" =  {1}>
{
   ["arctan2.Abs"] "arctan2.Abs" = Abs (c)
   ["arctan2.Equal"] "arctan2.Equal" = Equal ("arctan2.Abs", "arctan2.c")
   ["arctan2.Abs_1"] "arctan2.Abs_1" = Abs (x_2)
   ["arctan2.Equal_1"] "arctan2.Equal_1" = Equal ("arctan2.Abs_1", "arctan2.c_1")
   ["arctan2.And"] "arctan2.And" = And ("arctan2.Equal", "arctan2.Equal_1")
   ["arctan2.Equal_2"] "arctan2.Equal_2" = Equal (c, "arctan2.c_2")
   ["arctan2.Equal_3"] "arctan2.Equal_3" = Equal (x_2, "arctan2.c_3")
   ["arctan2.And_1"] "arctan2.And_1" = And ("arctan2.Equal_2", "arctan2.Equal_3")
   ["arctan2.Div"] "arctan2.Div" = Div (x_2, c)
   ["arctan2.Abs_2"] "arctan2.Abs_2" = Abs ("arctan2.Div")
   ["arctan2.Where"] "arctan2.Where" = Where ("arctan2.And_1", "arctan2.c_4", "arctan2.Abs_2")
   ["arctan2.Where_1"] "arctan2.Where_1" = Where ("arctan2.And", "arctan2.c_5", "arctan2.Where")
   ["arctan2.Atan"] "arctan2.Atan" = Atan ("arctan2.Where_1")
   ["arctan2.Less"] "arctan2.Less" = Less (c, "arctan2.c_6")
   ["arctan2.Div_1"] "arctan2.Div_1" = Div ("arctan2.c_7", c)
   ["arctan2.Less_1"] "arctan2.Less_1" = Less ("arctan2.Div_1", "arctan2.c_8")
   ["arctan2.Or"] "arctan2.Or" = Or ("arctan2.Less", "arctan2.Less_1")
   ["arctan2.Cast"] "arctan2.Cast" = Cast <to: int = 11> ("arctan2.Or")
   ["arctan2.Mul"] "arctan2.Mul" = Mul ("arctan2.c_9", "arctan2.Cast")
   ["arctan2.Sub"] "arctan2.Sub" = Sub ("arctan2.c_10", "arctan2.Mul")
   ["arctan2.Less_2"] "arctan2.Less_2" = Less ("arctan2.Sub", "arctan2.c_11")
   ["arctan2.Sub_1"] "arctan2.Sub_1" = Sub ("arctan2.c_12", "arctan2.Atan")
   ["arctan2.Where_2"] "arctan2.Where_2" = Where ("arctan2.Less_2", "arctan2.Sub_1", "arctan2.Atan")
   ["arctan2.Less_3"] "arctan2.Less_3" = Less (x_2, "arctan2.c_13")
   ["arctan2.Div_2"] "arctan2.Div_2" = Div ("arctan2.c_14", x_2)
   ["arctan2.Less_4"] "arctan2.Less_4" = Less ("arctan2.Div_2", "arctan2.c_15")
   ["arctan2.Or_1"] "arctan2.Or_1" = Or ("arctan2.Less_3", "arctan2.Less_4")
   ["arctan2.Cast_1"] "arctan2.Cast_1" = Cast <to: int = 11> ("arctan2.Or_1")
   ["arctan2.Mul_1"] "arctan2.Mul_1" = Mul ("arctan2.c_16", "arctan2.Cast_1")
   ["arctan2.Sub_2"] "arctan2.Sub_2" = Sub ("arctan2.c_17", "arctan2.Mul_1")
   ["arctan2.Mul_2"] "arctan2.Mul_2" = Mul ("arctan2.Where_2", "arctan2.Sub_2")
   arctan2 = Identity ("arctan2.Mul_2")
}
""")
inputs = {"x_2": np.array([[[[1.0]]]], "float64")}
expected = [np.array([[[[1.5707963267948966]]]], "float64")]

module = tvm.relax.transform.DecomposeOpsForInference()(from_onnx(model))
machine = tvm.relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())
found = machine["main"](*map(tvm.runtime.tensor, inputs.values()))
found = [x.numpy() for x in ([found] if len(expected) == 1 else found)]

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
