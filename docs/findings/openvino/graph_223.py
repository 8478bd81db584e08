import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (int8 x_2, int8[1,1,1,1] prod) => (int8[1,1,1,1] add) {
   ["add.Add"] "add.Add" = Add (prod, x_2)
   add = Identity ("add.Add")
}
""")
inputs = {"x_2": np.array(4, "int8"), "prod": np.array([[[[125]]]], "int8")}
expected = [np.array([[[[-127]]]], "int8")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
