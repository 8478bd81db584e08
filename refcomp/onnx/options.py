"""What converters share in reading their inputs and attributes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from refcomp.ir.errors import Unsupported

T = TypeVar("T")


def one_of(choices: Mapping[str, T], name: str, attribute: str) -> T:
    """What an attribute's value stands for."""
    if name not in choices:
        raise Unsupported(f"{attribute}={name!r} is not supported. Use {', '.join(choices)}.")
    return choices[name]


def widened(x: Any) -> Any:
    """In float32 at least, so that a formula of several steps rounds only once, at its end."""
    return x.astype(np.promote_types(x.dtype, np.float32), copy=False)
