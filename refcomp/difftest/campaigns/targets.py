"""Other systems, as functions `target(model, inputs_by_name) -> outputs` of an ONNX model.

A target raises `Unsupported` to refuse a model. Any other exception is a finding.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from refcomp.extras import require_extra
from refcomp.ir.errors import InputError, Unsupported
from refcomp.ir.types import Array
from refcomp.scripts import load_function

Target: TypeAlias = Callable[[Any, Mapping[str, Array]], Any]


def onnxruntime(model: Any, inputs: Mapping[str, Array]) -> Any:
    """ONNX Runtime on the CPU, with its default optimisations."""
    runtime = require_extra("onnxruntime", "onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        session = runtime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        return session.run(None, dict(inputs))
    except runtime.capi.onnxruntime_pybind11_state.NotImplemented as error:
        raise Unsupported(str(error)) from None


def tvm(model: Any, inputs: Mapping[str, Array]) -> Any:
    """TVM's Relax importer and default pipeline. A model that it cannot import is refused."""
    tvm = require_extra("tvm", "tvm")
    importer = require_extra("tvm.relax.frontend.onnx", "tvm")
    try:
        module = importer.from_onnx(model)
    except Exception as error:
        raise Unsupported(f"{type(error).__name__}: {error}") from None
    module = tvm.relax.transform.DecomposeOpsForInference()(module)
    machine = tvm.relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())
    found = machine["main"](*map(tvm.runtime.tensor, inputs.values()))
    each = [found] if len(model.graph.output) == 1 else found
    return [x.numpy() if hasattr(x, "numpy") else np.asarray(x) for x in each]


def openvino(model: Any, inputs: Mapping[str, Array]) -> Any:
    """OpenVINO on the CPU, held to float32 where it would choose bfloat16.

    It computes 64-bit types in 32 bits, so models that hold float64 or uint64 are refused, as are
    those that it cannot read or has no kernel for. ONNX's indices are int64, so that is let in.
    """
    core = require_extra("openvino", "openvino").Core()
    try:
        read = core.read_model(model.SerializeToString())
        types = {x.element_type.get_type_name() for op in read.get_ops() for x in op.outputs()}
        if types & {"f64", "u64"}:
            raise Unsupported("OpenVINO has no 64-bit arithmetic on the CPU")
        options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        compiled = core.compile_model(read, "CPU", options)
    except RuntimeError as error:
        raise Unsupported(str(error)) from None
    return [np.array(x) for x in compiled(list(inputs.values())).to_tuple()]


BUILT_IN = {"onnxruntime": onnxruntime, "openvino": openvino, "tvm": tvm}


def find_function(spec: str) -> Callable[..., Any]:
    """The function that `FILE.py:FUNCTION` or `MODULE:FUNCTION` names."""
    module, _, name = spec.rpartition(":")
    if module.endswith(".py") or not module:
        return load_function(spec)
    if os.path.isfile(f"{module}.py") and module.isidentifier() and module not in sys.modules:
        return load_function(f"{module}.py:{name}")  # a command's path leaves out this folder
    try:
        function = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise InputError(f"{spec}: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise InputError(f"{spec} is not a function")
    return function  # type: ignore[no-any-return]


def find_target(target: str | Target) -> Target:
    if callable(target):
        return target
    if target in BUILT_IN:
        require_extra(target, target)
        return BUILT_IN[target]
    if ":" not in str(target):
        known = ", ".join(BUILT_IN)
        raise InputError(f"no target is named {target!r}: use {known} or MODULE:FUNCTION")
    return find_function(target)
