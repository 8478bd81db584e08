"""One model's row: its errors against ONNX Runtime, and then its time and memory."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from refcomp.bench.contenders import PREPARE, Contender, as_arrays
from refcomp.bench.suite import TOLERANCE, relative_error, take_turns
from refcomp.bench.zoo.catalogue import Model
from refcomp.extras import require_extra
from refcomp.files import load
from refcomp.interpreter import interpret
from refcomp.ir.types import Array

ROUNDS = 5
# One rounding to float16 is off by up to 2**-11, and 400 independent ones by about 20 times that.
FLOAT16_TOLERANCE = 1e-2


def check(model: Model, threads: int) -> dict[str, Any]:
    """The errors of both paths, in this process and with the usual cache of kernels."""
    return _errors(model, _answer("refcomp", model, threads), threads)


def measure(model: Model, threads: int) -> dict[str, Any]:
    """The errors, and if they are within the bound, the time and memory of both runtimes."""
    file = model.onnx_file()
    with tempfile.TemporaryDirectory(prefix="refcomp-zoo-") as folder, ExitStack() as stack:

        def start(name: str) -> Contender:
            contender = Contender.start(name, model, file, threads, {"REFCOMP_CACHE_DIR": folder})
            stack.callback(contender.stop)
            return contender

        cold = start("refcomp")  # fills an empty cache, for the next process to load
        cold.stop()
        row = _errors(model, cold.answer, threads)
        if not agrees(row):
            return row
        return {
            **row,
            **take_turns([start("refcomp"), start("onnxruntime")], ROUNDS),
            "cold_seconds": cold.facts["prepare_seconds"],
            "cold_peak_bytes": cold.facts["peak_bytes"],
        }


def agrees(row: dict[str, Any]) -> bool:
    return all(error <= row["bound"] for error in row["errors"].values())


def _errors(model: Model, compiled: Sequence[Array], threads: int) -> dict[str, Any]:
    require_extra("onnxruntime", "models")
    expected = _answer("onnxruntime", model, threads)
    interpreted = as_arrays(interpret(load(model.onnx_file(), model.shapes), model.inputs()))
    answers = {"interpreter": interpreted, "jit": compiled}
    return {
        "errors": {path: relative_error(found, expected) for path, found in answers.items()},
        "bound": _bound(model, expected, threads),
    }


def _bound(model: Model, expected: Sequence[Array], threads: int) -> float:
    """4-bit weights are exact numbers in float32 arithmetic, so they get no wider bound."""
    if model.name == "minilm_float16":
        return FLOAT16_TOLERANCE
    if model.name == "minilm_int8":
        # An activation's last bit can move it by a whole 8-bit step, and later layers then round
        # differently throughout. So the bound is what quantising costs in ONNX Runtime itself.
        return relative_error(expected, _answer("onnxruntime", model.original, threads))
    return TOLERANCE


def _answer(runtime: str, model: Model, threads: int) -> list[Array]:
    return as_arrays(PREPARE[runtime](model, model.onnx_file(), threads, {})())
