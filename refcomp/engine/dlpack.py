"""A NumPy view of another library's array, which is writable if that array is.

`np.from_dlpack` alone marks too much as read-only: everything on NumPy 2.1, and on any version
whatever comes in an unversioned capsule, the form from before DLPack 1.0.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from refcomp.ir.errors import InputError
from refcomp.ir.foreign import from_dlpack, managed_tensor
from refcomp.ir.types import Array

READ_ONLY, IS_COPIED = 1, 2  # the bits of a versioned capsule's flags


def as_view(array: Any, what: str) -> Array:
    """A NumPy array on the same memory, which keeps that memory alive."""
    if isinstance(array, np.ndarray):
        return array
    try:
        view = from_dlpack(array)
        if view.flags.writeable or not _may_be_written(array):
            return view
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{what} cannot be shared by DLPack: {error}") from None
    interface = {**view.__array_interface__, "data": (view.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=view)).view(view.dtype)


def _may_be_written(array: Any) -> bool:
    """An unversioned capsule has no flags: the protocol has read-only arrays refuse to make one."""
    try:
        capsule = array.__dlpack__(max_version=(1, 0))
    except TypeError:  # it is older than versions
        return True
    managed = managed_tensor(capsule)
    return not getattr(managed, "flags", 0) & (READ_ONLY | IS_COPIED)
