"""A NumPy view of another library's array, which is writable if that array is.

`np.from_dlpack` alone marks too much as read-only: everything on NumPy 2.1, and on any version
whatever comes in an unversioned capsule, the form from before DLPack 1.0.
"""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from refcomp.ir.errors import InputError
from refcomp.ir.types import Array

VERSIONED = b"dltensor_versioned"
READ_ONLY, IS_COPIED = 1, 2  # the bits of a versioned capsule's flags

_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Header(ctypes.Structure):
    """How a `DLManagedTensorVersioned` begins, in every version."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    )


def as_view(array: Any, what: str) -> Array:
    """A NumPy array on the same memory, which keeps that memory alive."""
    if isinstance(array, np.ndarray):
        return array
    try:
        view = np.from_dlpack(array)
        if view.flags.writeable or not _may_be_written(array):
            return view
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{what} cannot be shared by DLPack: {error}") from None
    interface = {**view.__array_interface__, "data": (view.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=view))


def _may_be_written(array: Any) -> bool:
    """An unversioned capsule has no flags: the protocol has read-only arrays refuse to make one."""
    try:
        capsule = array.__dlpack__(max_version=(1, 0))
    except TypeError:  # it is older than versions
        return True
    if not _is_named(capsule, VERSIONED):
        return True
    flags = _Header.from_address(_address_in(capsule, VERSIONED)).flags
    return not flags & (READ_ONLY | IS_COPIED)
