"""`numpy.linalg`, whose functions in a trace also take lists of traced values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy.linalg as _linalg

from refcomp.numpy import _forwarding

if TYPE_CHECKING:
    from numpy.linalg import *  # noqa: F403

__all__ = list(_linalg.__all__)


def __getattr__(name: str) -> Any:
    return _forwarding.attribute(_linalg, name)


def __dir__() -> list[str]:
    return dir(_linalg)
