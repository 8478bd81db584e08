import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[1,1,1,1] x_1) => (float[1,1,2,4] conv)
   <float[1,1,1,1] c =  {nan}>
{
   ["conv.Conv"] "conv.Conv" = Conv <dilations: ints = [2, 1], group: int = 1, pads: ints = [1, 2, 1, 1], strides: ints = [2, 1]> (x_1, c)
   conv = Identity ("conv.Conv")
}
""")
inputs = {"x_1": np.array([[[[1.0]]]], "float32")}
expected = [
    np.array([[[[np.nan, np.nan, np.nan, np.nan], [np.nan, np.nan, np.nan, np.nan]]]], "float32")
]

found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
