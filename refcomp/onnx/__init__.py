"""ONNX import and export. An imported operator is a few lines of NumPy, traced into nodes."""

from refcomp.onnx import (  # noqa: F401  # noqa: F401
    arithmetic,
    attention,
    control,
    conv_transpose,
    grid_sample,
    layers,
    movement,
    quantized,
    recurrent,
    reductions,
    resize,
    scatters,
    top_k,
)
from refcomp.onnx.exporter import to_model
from refcomp.onnx.importer import import_model, load_onnx

__all__ = ["import_model", "load_onnx", "to_model"]
