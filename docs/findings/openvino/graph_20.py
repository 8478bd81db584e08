import numpy as np
import onnx.parser
import openvino

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[1,1,1,1,1] exp) => (float[1,1,1,2,1] concatenate)
   <float[1,1,1,1,1] c =  {1e-45}>
{
   ["concatenate.Concat"] "concatenate.Concat" = Concat <axis: int = 3> (exp, c)
   concatenate = Identity ("concatenate.Concat")
}
""")
inputs = {"exp": np.array([[[[[1.0]]]]], "float32")}
expected = [np.array([[[[[1.0], [1.401298464324817e-45]]]]], "float32")]

core, options = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", options)
found = compiled(list(inputs.values())).to_tuple()

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
