"""The table of operators, and what their converters share.

A converter takes the operator's inputs by position and its attributes by keyword, so its signature
is its specification. An input is a plain array if it is known at import and a tracer if not. Shape
arithmetic therefore folds away by simply being run.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from refcomp.ir.errors import Unsupported
from refcomp.tracing import Tracer

F = TypeVar("F", bound=Callable[..., Any])
CONVERTERS: dict[str, dict[int, Callable[..., Any]]] = {}


def converts(*operators: str, since: int = 1) -> Callable[[F], F]:
    """Register a converter for every opset from `since` until another takes over."""

    def register(converter: F) -> F:
        for operator in operators:
            CONVERTERS.setdefault(operator, {})[since] = converter
        return converter

    return register


def find_converter(operator: str, opset: int) -> Callable[..., Any] | None:
    versions = [since for since in CONVERTERS.get(operator, ()) if since <= opset]
    return CONVERTERS[operator][max(versions)] if versions else None


def integers(value: Any, what: str) -> list[int]:
    """An attribute or input that decides a shape, and so must be known at import."""
    if isinstance(value, Tracer):
        raise Unsupported(f"its {what} is computed at run time, but shapes must be static")
    return [int(n) for n in np.ravel(value)]
