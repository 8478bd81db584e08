import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[3,3,3] reshape_1) => (float[3,3,3] divide_1) {
   ["divide_1.Div"] "divide_1.Div" = Div (reshape_1, reshape_1)
   divide_1 = Identity ("divide_1.Div")
}
""")
inputs = {
    "reshape_1": np.array(
        [
            [[-0.0, -0.5, -0.5], [1.0, -2.0, 1.5], [-2.0, 1.0, -1.401298464324817e-45]],
            [[1.0, 0.5, -0.0], [-0.0, -3.0, -0.5], [-2.0, -0.5, 0.5]],
            [[-0.5, 3.0, -0.0], [1.5, 0.5, -0.5], [1.5, -0.5, 1.5]],
        ],
        "float32",
    )
}
expected = [
    np.array(
        [
            [[np.nan, 1.0, 1.0], [1.0, 1.0, 1.0], [1.0, 1.0, 1.0]],
            [[1.0, 1.0, np.nan], [np.nan, 1.0, 1.0], [1.0, 1.0, 1.0]],
            [[1.0, 1.0, np.nan], [1.0, 1.0, 1.0], [1.0, 1.0, 1.0]],
        ],
        "float32",
    )
]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
