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
fuzzed (float[1,1,1,1,1] floor_divide_1) => (float[1,1,1,1,1] multiply)
   <float c =  {0}>
{
   ["multiply.Mul"] "multiply.Mul" = Mul (floor_divide_1, c)
   multiply = Identity ("multiply.Mul")
}
""")
inputs = {"floor_divide_1": np.array([[[[[np.nan]]]]], "float32")}
expected = [np.array([[[[[np.nan]]]]], "float32")]

module = tvm.relax.transform.DecomposeOpsForInference()(from_onnx(model))
machine = tvm.relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())
found = machine["main"](*map(tvm.runtime.tensor, inputs.values()))
found = [x.numpy() for x in ([found] if len(expected) == 1 else found)]

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
