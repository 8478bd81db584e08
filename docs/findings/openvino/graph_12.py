import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (uint32[1,1] cast) => (uint32[1,1] out0) {
   ["matmul.Cast"] "matmul.Cast" = Cast <to: int = 7> (cast)
   ["matmul.Cast_1"] "matmul.Cast_1" = Cast <to: int = 7> (cast)
   ["matmul.MatMul"] "matmul.MatMul" = MatMul ("matmul.Cast", "matmul.Cast_1")
   ["matmul.Cast_2"] "matmul.Cast_2" = Cast <to: int = 12> ("matmul.MatMul")
   out0 = Identity ("matmul.Cast_2")
}
""")
inputs = {"cast": np.array([[2533350360]], "uint32")}
expected = [np.array([[3575334464]], "uint32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
