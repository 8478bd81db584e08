import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[1,1,1] reshape) => (float[1,1,1] matmul)
   <float c =  {0}, float[1,1] c_1 =  {-1.2090195}>
{
   ["multiply.Mul"] "multiply.Mul" = Mul (reshape, c)
   ["matmul.MatMul"] "matmul.MatMul" = MatMul ("multiply.Mul", c_1)
   matmul = Identity ("matmul.MatMul")
}
""")
inputs = {"reshape": np.array([[[3.4028234663852886e38]]], "float32")}
expected = [np.array([[[0.0]]], "float32")]

found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
