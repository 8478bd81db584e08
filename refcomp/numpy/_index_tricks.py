"""The objects that make an array when they are indexed, as they are in a trace."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from refcomp.numpy._replacing import as_traced
from refcomp.tracing.tracer import is_traced, promote


class _Grid:
    """`np.mgrid` or `np.ogrid`."""

    def __init__(self, plain: Any) -> None:
        self._plain = plain

    def __getitem__(self, key: Any) -> Any:
        return as_traced(self._plain[key])


class _Joiner:
    """`np.r_` or `np.c_`."""

    def __init__(self, plain: Any, join: Callable[..., Any]) -> None:
        self._plain, self._join = plain, join

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if not is_traced(items) or any(isinstance(item, str) for item in items):
            return as_traced(self._plain[key])
        parts = promote(*(np.r_[item] if isinstance(item, slice) else item for item in items))
        return self._join([np.atleast_1d(part) for part in parts])


def _as_columns(parts: list[Any]) -> Any:
    return np.concatenate([x[:, None] if x.ndim == 1 else x for x in parts], -1)


INDEX_TRICKS = {
    "mgrid": _Grid(np.mgrid),
    "ogrid": _Grid(np.ogrid),
    "r_": _Joiner(np.r_, np.concatenate),
    "c_": _Joiner(np.c_, _as_columns),
}
