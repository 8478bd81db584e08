"""Narrow versions of a float32 ONNX file, made by ONNX Runtime's own tools."""

from __future__ import annotations

from pathlib import Path

from refcomp.extras import require_extra


def int8(source: Path, target: Path) -> None:
    """8-bit weights, and activations that are quantised as the model runs."""
    import onnx

    model = onnx.load(source)
    del model.graph.value_info[:]  # the tool transposes weights, and then trips on their old shapes
    require_extra("onnxruntime.quantization", "models").quantize_dynamic(model, target)


def float16(source: Path, target: Path) -> None:
    """Weights and activations in float16, with float32 inputs and outputs."""
    import onnx

    tools = require_extra("onnxruntime.transformers.onnx_model", "models")
    model = tools.OnnxModel(onnx.load(source))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(target))


def int4(source: Path, target: Path) -> None:
    """`MatMulNBits`: 4-bit weights, with a scale for each block of 32."""
    import onnx

    tools = require_extra("onnxruntime.quantization.matmul_nbits_quantizer", "models")
    quantiser = tools.MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantiser.process()
    quantiser.model.save_model_to_file(str(target))
