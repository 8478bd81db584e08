"""ONNX import. Each operator is a few lines of NumPy, which tracing turns into nodes."""

from refcomp.onnx import arithmetic, layers, movement  # noqa: F401
from refcomp.onnx.importer import import_model, load_onnx

__all__ = ["import_model", "load_onnx"]
