"""Optional dependencies: imported when needed, with the command that installs a missing one."""

from __future__ import annotations

import importlib
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from refcomp.ir.errors import RefcompError

TORCH_ADVICE = (
    'Use torch.compile(module, backend="refcomp"). '
    "For a graph, use rc.load(torch.onnx.export(module, example_inputs).model_proto)."
)


def require_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RefcompError(
            f"this needs {module}, which cannot be imported ({error}).\n  {how_to_install(extra)}"
        ) from None


def how_to_install(extra: str) -> str:
    if extra == "openvino":  # its only dependency but NumPy is a package for telemetry
        return "Run: pip install --no-deps openvino"
    return f'In a clone of refcomp, run: pip install ".[{extra}]"'


def is_torch_module(given: object) -> bool:
    """Whether this is a module or one of its methods. It never imports PyTorch."""
    layers = sys.modules.get("torch.nn")
    return isinstance(getattr(given, "__self__", given), getattr(layers, "Module", ()))


@contextmanager
def quietly() -> Iterator[None]:
    """ONNX's exporters and converters log pages of advice that is meant for their own authors."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
