import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[1,1,1,1] slice) => (float[1,1,1,1] arctan2_1)
   <float[1,1] c_2 =  {-0}, float "arctan2_1.c" =  {inf}, float "arctan2_1.c_1" =  {inf}, float "arctan2_1.c_2" =  {0}, float "arctan2_1.c_3" =  {0}, float "arctan2_1.c_4" =  {0}, float "arctan2_1.c_5" =  {1}, float "arctan2_1.c_6" =  {0}, float "arctan2_1.c_7" =  {1}, float "arctan2_1.c_8" =  {0}, float "arctan2_1.c_9" =  {2}, float "arctan2_1.c_10" =  {1}, float "arctan2_1.c_11" =  {0}, float "arctan2_1.c_12" =  {3.1415927}, float "arctan2_1.c_13" =  {0}, float "arctan2_1.c_14" =  {1}, float "arctan2_1.c_15" =  {0}, float "arctan2_1.c_16" =  {2}, float "arctan2_1.c_17" =  {1}>
{
   ["arctan2_1.Abs"] "arctan2_1.Abs" = Abs (slice)
   ["arctan2_1.Equal"] "arctan2_1.Equal" = Equal ("arctan2_1.Abs", "arctan2_1.c")
   ["arctan2_1.Abs_1"] "arctan2_1.Abs_1" = Abs (c_2)
   ["arctan2_1.Equal_1"] "arctan2_1.Equal_1" = Equal ("arctan2_1.Abs_1", "arctan2_1.c_1")
   ["arctan2_1.And"] "arctan2_1.And" = And ("arctan2_1.Equal", "arctan2_1.Equal_1")
   ["arctan2_1.Equal_2"] "arctan2_1.Equal_2" = Equal (slice, "arctan2_1.c_2")
   ["arctan2_1.Equal_3"] "arctan2_1.Equal_3" = Equal (c_2, "arctan2_1.c_3")
   ["arctan2_1.And_1"] "arctan2_1.And_1" = And ("arctan2_1.Equal_2", "arctan2_1.Equal_3")
   ["arctan2_1.Div"] "arctan2_1.Div" = Div (c_2, slice)
   ["arctan2_1.Abs_2"] "arctan2_1.Abs_2" = Abs ("arctan2_1.Div")
   ["arctan2_1.Where"] "arctan2_1.Where" = Where ("arctan2_1.And_1", "arctan2_1.c_4", "arctan2_1.Abs_2")
   ["arctan2_1.Where_1"] "arctan2_1.Where_1" = Where ("arctan2_1.And", "arctan2_1.c_5", "arctan2_1.Where")
   ["arctan2_1.Atan"] "arctan2_1.Atan" = Atan ("arctan2_1.Where_1")
   ["arctan2_1.Less"] "arctan2_1.Less" = Less (slice, "arctan2_1.c_6")
   ["arctan2_1.Div_1"] "arctan2_1.Div_1" = Div ("arctan2_1.c_7", slice)
   ["arctan2_1.Less_1"] "arctan2_1.Less_1" = Less ("arctan2_1.Div_1", "arctan2_1.c_8")
   ["arctan2_1.Or"] "arctan2_1.Or" = Or ("arctan2_1.Less", "arctan2_1.Less_1")
   ["arctan2_1.Cast"] "arctan2_1.Cast" = Cast <to: int = 1> ("arctan2_1.Or")
   ["arctan2_1.Mul"] "arctan2_1.Mul" = Mul ("arctan2_1.c_9", "arctan2_1.Cast")
   ["arctan2_1.Sub"] "arctan2_1.Sub" = Sub ("arctan2_1.c_10", "arctan2_1.Mul")
   ["arctan2_1.Less_2"] "arctan2_1.Less_2" = Less ("arctan2_1.Sub", "arctan2_1.c_11")
   ["arctan2_1.Sub_1"] "arctan2_1.Sub_1" = Sub ("arctan2_1.c_12", "arctan2_1.Atan")
   ["arctan2_1.Where_2"] "arctan2_1.Where_2" = Where ("arctan2_1.Less_2", "arctan2_1.Sub_1", "arctan2_1.Atan")
   ["arctan2_1.Less_3"] "arctan2_1.Less_3" = Less (c_2, "arctan2_1.c_13")
   ["arctan2_1.Div_2"] "arctan2_1.Div_2" = Div ("arctan2_1.c_14", c_2)
   ["arctan2_1.Less_4"] "arctan2_1.Less_4" = Less ("arctan2_1.Div_2", "arctan2_1.c_15")
   ["arctan2_1.Or_1"] "arctan2_1.Or_1" = Or ("arctan2_1.Less_3", "arctan2_1.Less_4")
   ["arctan2_1.Cast_1"] "arctan2_1.Cast_1" = Cast <to: int = 1> ("arctan2_1.Or_1")
   ["arctan2_1.Mul_1"] "arctan2_1.Mul_1" = Mul ("arctan2_1.c_16", "arctan2_1.Cast_1")
   ["arctan2_1.Sub_2"] "arctan2_1.Sub_2" = Sub ("arctan2_1.c_17", "arctan2_1.Mul_1")
   ["arctan2_1.Mul_2"] "arctan2_1.Mul_2" = Mul ("arctan2_1.Where_2", "arctan2_1.Sub_2")
   arctan2_1 = Identity ("arctan2_1.Mul_2")
}
""")
inputs = {"slice": np.array([[[[-1.401298464324817e-45]]]], "float32")}
expected = [np.array([[[[-3.1415927410125732]]]], "float32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
