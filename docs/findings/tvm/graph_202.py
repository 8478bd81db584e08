import numpy as np
import onnx.parser
import tvm
from tvm.relax.frontend.onnx import from_onnx

model = onnx.parser.parse_model("""
<
   ir_version: 9,
   opset_import: ["" : 20],
   producer_name: "refcomp"
>
fuzzed (float[3,3,3] sqrt) => (float[3,3,3] minimum)
   <float "minimum.c" =  {nan}>
{
   ["minimum.IsNaN"] "minimum.IsNaN" = IsNaN (sqrt)
   ["minimum.IsNaN_1"] "minimum.IsNaN_1" = IsNaN (sqrt)
   ["minimum.Or"] "minimum.Or" = Or ("minimum.IsNaN", "minimum.IsNaN_1")
   ["minimum.Min"] "minimum.Min" = Min (sqrt, sqrt)
   ["minimum.Where"] "minimum.Where" = Where ("minimum.Or", "minimum.c", "minimum.Min")
   minimum = Identity ("minimum.Where")
}
""")
inputs = {
    "sqrt": np.array(
        [
            [[1.0, 0.0, 1.0], [1.0, 1.0, 1.0], [1.0, 1.0, 1.0]],
            [[0.0, 1.0, np.inf], [1.0, 1.0, 0.0], [0.0, 1.0, 1.0]],
            [[1.0, 1.0, 0.0], [1.0, 1.0, 0.0], [1.0, 0.0, 0.0]],
        ],
        "float32",
    )
}
expected = [
    np.array(
        [
            [[1.0, 0.0, 1.0], [1.0, 1.0, 1.0], [1.0, 1.0, 1.0]],
            [[0.0, 1.0, np.inf], [1.0, 1.0, 0.0], [0.0, 1.0, 1.0]],
            [[1.0, 1.0, 0.0], [1.0, 1.0, 0.0], [1.0, 0.0, 0.0]],
        ],
        "float32",
    )
]

module = tvm.relax.transform.DecomposeOpsForInference()(from_onnx(model))
machine = tvm.relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())
found = machine["main"](*map(tvm.runtime.tensor, inputs.values()))
found = [x.numpy() for x in ([found] if len(expected) == 1 else found)]

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
