import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (uint8[1,1,1,1] x_1) => (uint8[1,1,1,1] power)
   <uint8 c =  {2}, uint8 "power.c" =  {1}, uint8 "power.c_1" =  {0}, uint8 "power.c_2" =  {1}, uint8 "power.c_3" =  {2}, uint8 "power.c_4" =  {0}, uint8 "power.c_5" =  {4}, uint8 "power.c_6" =  {0}, uint8 "power.c_7" =  {8}, uint8 "power.c_8" =  {0}, uint8 "power.c_9" =  {16}, uint8 "power.c_10" =  {0}, uint8 "power.c_11" =  {32}, uint8 "power.c_12" =  {0}, uint8 "power.c_13" =  {64}, uint8 "power.c_14" =  {0}, uint8 "power.c_15" =  {128}, uint8 "power.c_16" =  {0}>
{
   ["power.BitwiseAnd"] "power.BitwiseAnd" = BitwiseAnd (c, "power.c")
   ["power.Equal"] "power.Equal" = Equal ("power.BitwiseAnd", "power.c_1")
   ["power.Cast"] "power.Cast" = Cast <to: int = 6> ("power.c_2")
   ["power.Cast_1"] "power.Cast_1" = Cast <to: int = 6> (x_1)
   ["power.Where"] "power.Where" = Where ("power.Equal", "power.Cast", "power.Cast_1")
   ["power.Cast_2"] "power.Cast_2" = Cast <to: int = 2> ("power.Where")
   ["power.Mul"] "power.Mul" = Mul (x_1, x_1)
   ["power.BitwiseAnd_1"] "power.BitwiseAnd_1" = BitwiseAnd (c, "power.c_3")
   ["power.Equal_1"] "power.Equal_1" = Equal ("power.BitwiseAnd_1", "power.c_4")
   ["power.Mul_1"] "power.Mul_1" = Mul ("power.Cast_2", "power.Mul")
   ["power.Cast_3"] "power.Cast_3" = Cast <to: int = 6> ("power.Cast_2")
   ["power.Cast_4"] "power.Cast_4" = Cast <to: int = 6> ("power.Mul_1")
   ["power.Where_1"] "power.Where_1" = Where ("power.Equal_1", "power.Cast_3", "power.Cast_4")
   ["power.Cast_5"] "power.Cast_5" = Cast <to: int = 2> ("power.Where_1")
   ["power.Mul_2"] "power.Mul_2" = Mul ("power.Mul", "power.Mul")
   ["power.BitwiseAnd_2"] "power.BitwiseAnd_2" = BitwiseAnd (c, "power.c_5")
   ["power.Equal_2"] "power.Equal_2" = Equal ("power.BitwiseAnd_2", "power.c_6")
   ["power.Mul_3"] "power.Mul_3" = Mul ("power.Cast_5", "power.Mul_2")
   ["power.Cast_6"] "power.Cast_6" = Cast <to: int = 6> ("power.Cast_5")
   ["power.Cast_7"] "power.Cast_7" = Cast <to: int = 6> ("power.Mul_3")
   ["power.Where_2"] "power.Where_2" = Where ("power.Equal_2", "power.Cast_6", "power.Cast_7")
   ["power.Cast_8"] "power.Cast_8" = Cast <to: int = 2> ("power.Where_2")
   ["power.Mul_4"] "power.Mul_4" = Mul ("power.Mul_2", "power.Mul_2")
   ["power.BitwiseAnd_3"] "power.BitwiseAnd_3" = BitwiseAnd (c, "power.c_7")
   ["power.Equal_3"] "power.Equal_3" = Equal ("power.BitwiseAnd_3", "power.c_8")
   ["power.Mul_5"] "power.Mul_5" = Mul ("power.Cast_8", "power.Mul_4")
   ["power.Cast_9"] "power.Cast_9" = Cast <to: int = 6> ("power.Cast_8")
   ["power.Cast_10"] "power.Cast_10" = Cast <to: int = 6> ("power.Mul_5")
   ["power.Where_3"] "power.Where_3" = Where ("power.Equal_3", "power.Cast_9", "power.Cast_10")
   ["power.Cast_11"] "power.Cast_11" = Cast <to: int = 2> ("power.Where_3")
   ["power.Mul_6"] "power.Mul_6" = Mul ("power.Mul_4", "power.Mul_4")
   ["power.BitwiseAnd_4"] "power.BitwiseAnd_4" = BitwiseAnd (c, "power.c_9")
   ["power.Equal_4"] "power.Equal_4" = Equal ("power.BitwiseAnd_4", "power.c_10")
   ["power.Mul_7"] "power.Mul_7" = Mul ("power.Cast_11", "power.Mul_6")
   ["power.Cast_12"] "power.Cast_12" = Cast <to: int = 6> ("power.Cast_11")
   ["power.Cast_13"] "power.Cast_13" = Cast <to: int = 6> ("power.Mul_7")
   ["power.Where_4"] "power.Where_4" = Where ("power.Equal_4", "power.Cast_12", "power.Cast_13")
   ["power.Cast_14"] "power.Cast_14" = Cast <to: int = 2> ("power.Where_4")
   ["power.Mul_8"] "power.Mul_8" = Mul ("power.Mul_6", "power.Mul_6")
   ["power.BitwiseAnd_5"] "power.BitwiseAnd_5" = BitwiseAnd (c, "power.c_11")
   ["power.Equal_5"] "power.Equal_5" = Equal ("power.BitwiseAnd_5", "power.c_12")
   ["power.Mul_9"] "power.Mul_9" = Mul ("power.Cast_14", "power.Mul_8")
   ["power.Cast_15"] "power.Cast_15" = Cast <to: int = 6> ("power.Cast_14")
   ["power.Cast_16"] "power.Cast_16" = Cast <to: int = 6> ("power.Mul_9")
   ["power.Where_5"] "power.Where_5" = Where ("power.Equal_5", "power.Cast_15", "power.Cast_16")
   ["power.Cast_17"] "power.Cast_17" = Cast <to: int = 2> ("power.Where_5")
   ["power.Mul_10"] "power.Mul_10" = Mul ("power.Mul_8", "power.Mul_8")
   ["power.BitwiseAnd_6"] "power.BitwiseAnd_6" = BitwiseAnd (c, "power.c_13")
   ["power.Equal_6"] "power.Equal_6" = Equal ("power.BitwiseAnd_6", "power.c_14")
   ["power.Mul_11"] "power.Mul_11" = Mul ("power.Cast_17", "power.Mul_10")
   ["power.Cast_18"] "power.Cast_18" = Cast <to: int = 6> ("power.Cast_17")
   ["power.Cast_19"] "power.Cast_19" = Cast <to: int = 6> ("power.Mul_11")
   ["power.Where_6"] "power.Where_6" = Where ("power.Equal_6", "power.Cast_18", "power.Cast_19")
   ["power.Cast_20"] "power.Cast_20" = Cast <to: int = 2> ("power.Where_6")
   ["power.Mul_12"] "power.Mul_12" = Mul ("power.Mul_10", "power.Mul_10")
   ["power.BitwiseAnd_7"] "power.BitwiseAnd_7" = BitwiseAnd (c, "power.c_15")
   ["power.Equal_7"] "power.Equal_7" = Equal ("power.BitwiseAnd_7", "power.c_16")
   ["power.Mul_13"] "power.Mul_13" = Mul ("power.Cast_20", "power.Mul_12")
   ["power.Cast_21"] "power.Cast_21" = Cast <to: int = 6> ("power.Cast_20")
   ["power.Cast_22"] "power.Cast_22" = Cast <to: int = 6> ("power.Mul_13")
   ["power.Where_7"] "power.Where_7" = Where ("power.Equal_7", "power.Cast_21", "power.Cast_22")
   ["power.Cast_23"] "power.Cast_23" = Cast <to: int = 2> ("power.Where_7")
   power = Identity ("power.Cast_23")
}
""")
inputs = {"x_1": np.array([[[[21]]]], "uint8")}
expected = [np.array([[[[185]]]], "uint8")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
