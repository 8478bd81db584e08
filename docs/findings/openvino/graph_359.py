import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (int64[2,2,2,1,2] x_1) => (int64[2,2,2,1,2] subtract) {
   subtract = Identity (x_1)
}
""")
inputs = {
    "x_1": np.array(
        [
            [[[[1, 1]], [[0, -9223372036854775807]]], [[[-14, -1]], [[-9223372036854775807, -3]]]],
            [[[[-1, 2]], [[2, -13]]], [[[63, -6]], [[0, -15]]]],
        ],
        "int64",
    )
}
expected = [
    np.array(
        [
            [[[[1, 1]], [[0, -9223372036854775807]]], [[[-14, -1]], [[-9223372036854775807, -3]]]],
            [[[[-1, 2]], [[2, -13]]], [[[63, -6]], [[0, -15]]]],
        ],
        "int64",
    )
]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
