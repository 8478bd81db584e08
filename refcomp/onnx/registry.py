"""The table of operators.

A converter takes the operator's inputs by position and its attributes by keyword, so its signature
is its specification: an attribute that it does not name is refused. Every input is a tracer. A
converter with optional outputs yields them, so that only those that the model asks for are built.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import onnx

F = TypeVar("F", bound=Callable[..., Any])
CONVERTERS: dict[str, dict[int, Callable[..., Any]]] = {}
NEWEST_OPSET = 29  # whose specification the converters follow


def converts(*operators: str, since: int = 1) -> Callable[[F], F]:
    """Register a converter for every opset from `since` until another takes over."""

    def register(converter: F) -> F:
        for operator in operators:
            CONVERTERS.setdefault(operator, {})[since] = converter
        return converter

    return register


def find_converter(operator: str, opset: int) -> Callable[..., Any] | None:
    versions = [since for since in CONVERTERS.get(operator, ()) if since <= opset]
    if not versions or (opset > NEWEST_OPSET and _may_have_changed(operator, opset)):
        return None
    return CONVERTERS[operator][max(versions)]


def _may_have_changed(operator: str, opset: int) -> bool:
    """A newer opset is safe only if the installed onnx knows that it left this operator alone."""
    if "." in operator:  # it is in another domain, such as com.microsoft
        return False
    if opset > onnx.defs.onnx_opset_version():
        return True
    return bool(onnx.defs.get_schema(operator, opset).since_version > NEWEST_OPSET)
