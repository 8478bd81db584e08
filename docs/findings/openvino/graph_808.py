import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[4,4] arctanh) => (float[4,4] out0) {
   ["softmax.Softmax"] "softmax.Softmax" = Softmax <axis: int = 0> (arctanh)
   out0 = Identity ("softmax.Softmax")
}
""")
inputs = {
    "arctanh": np.array(
        [
            [1.0, -1.0, -1.0, 0.0],
            [-0.0, -1.0, 1.0, np.inf],
            [1.0, -0.0, 3.0, 1.0],
            [np.nan, -2.0, -1.0, 1.0],
        ],
        "float32",
    )
}
expected = [
    np.array(
        [
            [np.nan, 0.1966119259595871, 0.01562812551856041, np.nan],
            [np.nan, 0.1966119259595871, 0.11547708511352539, np.nan],
            [np.nan, 0.534446656703949, 0.8532666563987732, np.nan],
            [np.nan, 0.07232949137687683, 0.01562812551856041, np.nan],
        ],
        "float32",
    )
]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
