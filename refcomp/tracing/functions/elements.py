"""Functions of single elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp.tracing.tracer import Tracer, implements


@implements(np.imag)
def _imag(val: Tracer) -> Any:
    return np.broadcast_to(np.zeros_like(val, shape=()), val.shape)
