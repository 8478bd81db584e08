import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[1,1,1,1,1] x_1) => (float[1,1,1,1,1] out0)
   <bool c =  {1}>
{
   ["where.Where"] "where.Where" = Where (c, x_1, x_1)
   out0 = Identity ("where.Where")
}
""")
inputs = {"x_1": np.array([[[[[-0.0]]]]], "float32")}
expected = [np.array([[[[[-0.0]]]]], "float32")]

found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
