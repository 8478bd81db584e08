import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (int32[1,1,1] x_1) => (int32[1,1,2] conv)
   <int32[1,1,1] c =  {-1058971819}, int32 "conv.c" =  {0}, int64[6] "conv.pad.c" =  {0,0,0,0,0,1}, int64[4] "conv.reshape.c" =  {1,1,1,2}, int64[3] "conv.reshape_1.c" =  {1,1,2}>
{
   ["conv.pad.Pad"] "conv.pad.Pad" = Pad (x_1, "conv.pad.c", "conv.c")
   ["conv.reshape.Reshape"] "conv.reshape.Reshape" = Reshape ("conv.pad.Pad", "conv.reshape.c")
   ["conv.concatenate.Concat"] "conv.concatenate.Concat" = Concat <axis: int = 2> ("conv.reshape.Reshape")
   ["conv.matmul.MatMul"] "conv.matmul.MatMul" = MatMul (c, "conv.concatenate.Concat")
   ["conv.reshape_1.Reshape"] "conv.reshape_1.Reshape" = Reshape ("conv.matmul.MatMul", "conv.reshape_1.c")
   conv = Identity ("conv.reshape_1.Reshape")
}
""")
inputs = {"x_1": np.array([[[1]]], "int32")}
expected = [np.array([[[-1058971819, 0]]], "int32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
