import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (double[2,2] x) => (double[2,2] log_softmax) {
   ["log_softmax.LogSoftmax"] "log_softmax.LogSoftmax" = LogSoftmax <axis: int = 1> (x)
   log_softmax = Identity ("log_softmax.LogSoftmax")
}
""")
inputs = {"x": np.array([[0.0, 0.0], [0.0, np.nan]], "float64")}
expected = [np.array([[-0.6931471805599453, -0.6931471805599453], [np.nan, np.nan]], "float64")]

found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
