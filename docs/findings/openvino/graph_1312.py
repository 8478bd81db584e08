import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[1,2,1,1] x) => (float[1,2,1,1] floor_divide)
   <float[1,2,1,1] c =  {1e-45,-0.19899757}, float "floor_divide.c" =  {0}, float "floor_divide.c_1" =  {0}, float "floor_divide.c_2" =  {0}, float "floor_divide.c_3" =  {0.5}, float "floor_divide.c_4" =  {0}, float "floor_divide.c_5" =  {0}, float "floor_divide.c_6" =  {0}, float "floor_divide.c_7" =  {1}, float "floor_divide.c_8" =  {0}, float "floor_divide.c_9" =  {2}, float "floor_divide.c_10" =  {1}, float "floor_divide.c_11" =  {0}, float "floor_divide.c_12" =  {1}, float "floor_divide.c_13" =  {0}, float "floor_divide.c_14" =  {2}, float "floor_divide.c_15" =  {1}, float "floor_divide.c_16" =  {0}>
{
   ["floor_divide.Mod"] "floor_divide.Mod" = Mod <fmod: int = 1> (x, c)
   ["floor_divide.Sub"] "floor_divide.Sub" = Sub (x, "floor_divide.Mod")
   ["floor_divide.Div"] "floor_divide.Div" = Div ("floor_divide.Sub", c)
   ["floor_divide.Equal"] "floor_divide.Equal" = Equal ("floor_divide.Mod", "floor_divide.c")
   ["floor_divide.Not"] "floor_divide.Not" = Not ("floor_divide.Equal")
   ["floor_divide.Less"] "floor_divide.Less" = Less ("floor_divide.Mod", "floor_divide.c_1")
   ["floor_divide.Less_1"] "floor_divide.Less_1" = Less (c, "floor_divide.c_2")
   ["floor_divide.Xor"] "floor_divide.Xor" = Xor ("floor_divide.Less", "floor_divide.Less_1")
   ["floor_divide.And"] "floor_divide.And" = And ("floor_divide.Not", "floor_divide.Xor")
   ["floor_divide.Cast"] "floor_divide.Cast" = Cast <to: int = 1> ("floor_divide.And")
   ["floor_divide.Sub_1"] "floor_divide.Sub_1" = Sub ("floor_divide.Div", "floor_divide.Cast")
   ["floor_divide.Floor"] "floor_divide.Floor" = Floor ("floor_divide.Sub_1")
   ["floor_divide.Sub_2"] "floor_divide.Sub_2" = Sub ("floor_divide.Sub_1", "floor_divide.Floor")
   ["floor_divide.Greater"] "floor_divide.Greater" = Greater ("floor_divide.Sub_2", "floor_divide.c_3")
   ["floor_divide.Cast_1"] "floor_divide.Cast_1" = Cast <to: int = 1> ("floor_divide.Greater")
   ["floor_divide.Add"] "floor_divide.Add" = Add ("floor_divide.Floor", "floor_divide.Cast_1")
   ["floor_divide.Equal_1"] "floor_divide.Equal_1" = Equal (c, "floor_divide.c_4")
   ["floor_divide.Div_1"] "floor_divide.Div_1" = Div (x, c)
   ["floor_divide.Equal_2"] "floor_divide.Equal_2" = Equal ("floor_divide.Sub_1", "floor_divide.c_5")
   ["floor_divide.Not_1"] "floor_divide.Not_1" = Not ("floor_divide.Equal_2")
   ["floor_divide.Less_2"] "floor_divide.Less_2" = Less (x, "floor_divide.c_6")
   ["floor_divide.Div_2"] "floor_divide.Div_2" = Div ("floor_divide.c_7", x)
   ["floor_divide.Less_3"] "floor_divide.Less_3" = Less ("floor_divide.Div_2", "floor_divide.c_8")
   ["floor_divide.Or"] "floor_divide.Or" = Or ("floor_divide.Less_2", "floor_divide.Less_3")
   ["floor_divide.Cast_2"] "floor_divide.Cast_2" = Cast <to: int = 1> ("floor_divide.Or")
   ["floor_divide.Mul"] "floor_divide.Mul" = Mul ("floor_divide.c_9", "floor_divide.Cast_2")
   ["floor_divide.Sub_3"] "floor_divide.Sub_3" = Sub ("floor_divide.c_10", "floor_divide.Mul")
   ["floor_divide.Less_4"] "floor_divide.Less_4" = Less (c, "floor_divide.c_11")
   ["floor_divide.Div_3"] "floor_divide.Div_3" = Div ("floor_divide.c_12", c)
   ["floor_divide.Less_5"] "floor_divide.Less_5" = Less ("floor_divide.Div_3", "floor_divide.c_13")
   ["floor_divide.Or_1"] "floor_divide.Or_1" = Or ("floor_divide.Less_4", "floor_divide.Less_5")
   ["floor_divide.Cast_3"] "floor_divide.Cast_3" = Cast <to: int = 1> ("floor_divide.Or_1")
   ["floor_divide.Mul_1"] "floor_divide.Mul_1" = Mul ("floor_divide.c_14", "floor_divide.Cast_3")
   ["floor_divide.Sub_4"] "floor_divide.Sub_4" = Sub ("floor_divide.c_15", "floor_divide.Mul_1")
   ["floor_divide.Mul_2"] "floor_divide.Mul_2" = Mul ("floor_divide.Sub_3", "floor_divide.Sub_4")
   ["floor_divide.Mul_3"] "floor_divide.Mul_3" = Mul ("floor_divide.Mul_2", "floor_divide.c_16")
   ["floor_divide.Where"] "floor_divide.Where" = Where ("floor_divide.Not_1", "floor_divide.Add", "floor_divide.Mul_3")
   ["floor_divide.Where_1"] "floor_divide.Where_1" = Where ("floor_divide.Equal_1", "floor_divide.Div_1", "floor_divide.Where")
   floor_divide = Identity ("floor_divide.Where_1")
}
""")
inputs = {"x": np.array([[[[1.0]], [[1.0]]]], "float32")}
expected = [np.array([[[[np.inf]], [[-6.0]]]], "float32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
