"""PyTorch's tensors as NumPy's arrays, with no copy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from refcomp.extras import require_extra
from refcomp.ir.errors import Unsupported
from refcomp.ir.types import DTYPE_NAMES, Array, as_dtype

torch = require_extra("torch", "torch")
Tensor: TypeAlias = Any


def require_supported(tensor: Tensor, name: str) -> None:
    dtype = str(tensor.dtype).removeprefix("torch.")
    if tensor.device.type != "cpu":
        raise Unsupported(f"{name} is on {tensor.device}, and refcomp runs only on the CPU")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise Unsupported(f"{name} is not a dense tensor")
    if dtype not in DTYPE_NAMES:
        raise Unsupported(f"{name} has dtype {dtype}. refcomp has {', '.join(DTYPE_NAMES)}.")


def to_read(tensor: Tensor) -> Array:
    """Through DLPack, because `.numpy()` would stop the caller's tensor from ever being resized."""
    return _as_array(tensor.detach().resolve_neg(), np.from_dlpack)


def to_write(tensor: Tensor) -> Array:
    return _as_array(tensor, torch.Tensor.numpy)


def _as_array(tensor: Tensor, convert: Callable[[Tensor], Array]) -> Array:
    if tensor.dtype == torch.bfloat16:  # NumPy has no such type of its own
        return convert(tensor.view(torch.int16)).view(as_dtype("bfloat16"))
    return convert(tensor)


def overlap(a: Tensor, b: Tensor) -> bool:
    return np.shares_memory(to_read(a), to_read(b))
