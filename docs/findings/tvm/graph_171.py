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
fuzzed (bool[1,1,1,1,1] less_1) => (bool[1,1,1,1,1] not_equal) {
   ["not_equal.Equal"] "not_equal.Equal" = Equal (less_1, less_1)
   ["not_equal.Not"] "not_equal.Not" = Not ("not_equal.Equal")
   not_equal = Identity ("not_equal.Not")
}
""")
inputs = {"less_1": np.array([[[[[True]]]]], "bool")}
expected = [np.array([[[[[False]]]]], "bool")]

module = tvm.relax.transform.DecomposeOpsForInference()(from_onnx(model))
machine = tvm.relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())
found = machine["main"](*map(tvm.runtime.tensor, inputs.values()))
found = [x.numpy() for x in ([found] if len(expected) == 1 else found)]

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
