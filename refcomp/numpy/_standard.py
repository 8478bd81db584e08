"""What the Array API standard asks for beyond NumPy's own namespace."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

import numpy as np

from refcomp.tracing.tracer import implements, is_traced, lift


@implements("__array_namespace__")
def _namespace(api_version: str | None) -> ModuleType:
    np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
    return sys.modules["refcomp.numpy"]


def sort(a: Any, axis: Any = -1, *args: Any, descending: bool = False, **options: Any) -> Any:
    """`numpy.sort`. With `descending`, the order is reversed, but ties keep theirs."""
    a = lift(a) if is_traced(a) else a
    if not descending:
        return np.sort(a, axis, *args, **options)
    return np.flip(np.sort(np.flip(a, axis), axis, *args, **_stable(args, options)), axis)


def argsort(a: Any, axis: Any = -1, *args: Any, descending: bool = False, **options: Any) -> Any:
    """`numpy.argsort`. With `descending`, the order is reversed, but ties keep theirs."""
    a = lift(a) if is_traced(a) else a
    if not descending:
        return np.argsort(a, axis, *args, **options)
    from_end = np.argsort(np.flip(a, axis), axis, *args, **_stable(args, options))
    return from_end.shape[axis or 0] - 1 - np.flip(from_end, axis)


def _stable(args: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The standard sorts stably unless it is told otherwise."""
    return options if args or "kind" in options else {"stable": True, **options}


FUNCTIONS = {"sort": sort, "argsort": argsort}
