import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (int32[1,1,1,1] max_pool) => (int32[1,1,1,1] remainder)
   <int32 c =  {1}, int32 "remainder.c" =  {0}, int32 "remainder.c_1" =  {-1}, int32 "remainder.c_2" =  {1}>
{
   ["remainder.Equal"] "remainder.Equal" = Equal (max_pool, "remainder.c")
   ["remainder.Equal_1"] "remainder.Equal_1" = Equal (max_pool, "remainder.c_1")
   ["remainder.Or"] "remainder.Or" = Or ("remainder.Equal", "remainder.Equal_1")
   ["remainder.Where"] "remainder.Where" = Where ("remainder.Or", "remainder.c_2", max_pool)
   ["remainder.Mod"] "remainder.Mod" = Mod (c, "remainder.Where")
   remainder = Identity ("remainder.Mod")
}
""")
inputs = {"max_pool": np.array([[[[-2147483648]]]], "int32")}
expected = [np.array([[[[-2147483647]]]], "int32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
