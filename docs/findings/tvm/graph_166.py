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
fuzzed (double[1,1,1,1] sum_pool) => (int64[1,1,1,1] argmax)
   <int64[1] "argmax.c" =  {1}>
{
   ["argmax.ArgMax"] "argmax.ArgMax" = ArgMax <axis: int = 1, keepdims: int = 1> (sum_pool)
   ["argmax.IsNaN"] "argmax.IsNaN" = IsNaN (sum_pool)
   ["argmax.Cast"] "argmax.Cast" = Cast <to: int = 6> ("argmax.IsNaN")
   ["argmax.ReduceMax"] "argmax.ReduceMax" = ReduceMax <keepdims: int = 1> ("argmax.Cast", "argmax.c")
   ["argmax.Cast_1"] "argmax.Cast_1" = Cast <to: int = 9> ("argmax.ReduceMax")
   ["argmax.Cast_2"] "argmax.Cast_2" = Cast <to: int = 6> ("argmax.IsNaN")
   ["argmax.ArgMax_1"] "argmax.ArgMax_1" = ArgMax <axis: int = 1, keepdims: int = 1> ("argmax.Cast_2")
   ["argmax.Where"] "argmax.Where" = Where ("argmax.Cast_1", "argmax.ArgMax_1", "argmax.ArgMax")
   argmax = Identity ("argmax.Where")
}
""")
inputs = {"sum_pool": np.array([[[[-1.7976931348623157e308]]]], "float64")}
expected = [np.array([[[[0]]]], "int64")]

module = tvm.relax.transform.DecomposeOpsForInference()(from_onnx(model))
machine = tvm.relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())
found = machine["main"](*map(tvm.runtime.tensor, inputs.values()))
found = [x.numpy() for x in ([found] if len(expected) == 1 else found)]

print("expected", *map(repr, expected))
print("found   ", *map(repr, found))
