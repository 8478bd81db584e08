import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[1,1,1] x) => (float[1,1,1] batch_norm)
   <float[1] c =  {-1e+10}, float[1] c_1 =  {0.10679032}, float[1] c_2 =  {-0.038073797}, float[1] c_3 =  {-100}>
{
   ["batch_norm.BatchNormalization"] "batch_norm.BatchNormalization" = BatchNormalization <epsilon: float = 1e-12> (x, c_2, c_3, c, c_1)
   batch_norm = Identity ("batch_norm.BatchNormalization")
}
""")
inputs = {"x": np.array([[[-10000000000.0]]], "float32")}
expected = [np.array([[[-100.0]]], "float32")]

found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
