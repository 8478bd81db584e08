import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float slice) => (float out0)
   <int64[0] "broadcast.c" =  {}>
{
   ["broadcast.Expand"] "broadcast.Expand" = Expand (slice, "broadcast.c")
   out0 = Identity ("broadcast.Expand")
}
""")
inputs = {"slice": np.array(1.0, "float32")}
expected = [np.array(1.0, "float32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
