import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[2,2,2] max_pool) => (bool[2,2,2] cast) {
   ["cast.Cast"] "cast.Cast" = Cast <to: int = 9> (max_pool)
   cast = Identity ("cast.Cast")
}
""")
inputs = {
    "max_pool": np.array(
        [[[0.0, 0.0], [0.0, 1.0]], [[np.nan, 3.4028234663852886e38], [0.0, -0.0]]], "float32"
    )
}
expected = [np.array([[[False, False], [False, True]], [[True, True], [False, False]]], "bool")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
