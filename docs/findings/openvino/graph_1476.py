import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[1,1,1,1] x) => (float[1,1,1,1] out0) {
   ["gelu.Gelu"] "gelu.Gelu" = Gelu <approximate: string = "none"> (x)
   out0 = Identity ("gelu.Gelu")
}
""")
inputs = {"x": np.array([[[[np.inf]]]], "float32")}
expected = [np.array([[[[np.inf]]]], "float32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
