"""`import refcomp.numpy as np`: NumPy itself, except that in a trace it makes traced arrays.

NumPy hands a call over to a traced array only if that array is one of the call's arguments. So it
never hands over `np.zeros(3)`, `np.array([a, b])` or `np.float32(x)`. This module replaces those
names, and gets every other from NumPy. It changes nothing in NumPy itself.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as _numpy

from refcomp.numpy import _creation, _forwarding, _replacing, _scalars, _standard  # noqa: F401
from refcomp.tracing.recording import ACTIVE as _ACTIVE

if TYPE_CHECKING:
    from numpy import *  # noqa: F403
else:
    from refcomp.numpy import linalg  # noqa: F401

globals().update(_replacing.FUNCTIONS, **_scalars.TYPES, **_standard.FUNCTIONS)
_forwarding.alias_submodules()
__all__ = list(_numpy.__all__)


def __getattr__(name: str) -> Any:
    if name == "ndarray" and _ACTIVE.get():
        return _scalars.NDARRAY
    return _forwarding.attribute(_numpy, name)


def __dir__() -> list[str]:
    return dir(_numpy)
