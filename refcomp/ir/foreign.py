"""bfloat16 from outside NumPy, which has no code for it in DLPack and no name for it in a file."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from refcomp.ir.types import Array, as_dtype

UNSIGNED, BFLOAT = 1, 4  # DLPack's codes for kinds of dtype

_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Unversioned(ctypes.Structure):
    """How a `DLManagedTensor` begins."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _Versioned(ctypes.Structure):
    """How a `DLManagedTensorVersioned` begins."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        *_Unversioned._fields_,
    )


def managed_tensor(capsule: Any) -> ctypes.Structure:
    """What a DLPack capsule points to. It is valid while the capsule lives."""
    if _is_named(capsule, b"dltensor_versioned"):
        return _Versioned.from_address(_address_in(capsule, b"dltensor_versioned"))
    return _Unversioned.from_address(_address_in(capsule, b"dltensor"))


class _Relabelled:
    """Passes on another array's capsule, in which a bfloat16 has become a uint16."""

    def __init__(self, array: Any) -> None:
        self.array, self.was_bfloat16 = array, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.array.__dlpack__(**options)
        tensor = managed_tensor(capsule)
        if (tensor.code, tensor.bits) == (BFLOAT, 16):
            tensor.code, self.was_bfloat16 = UNSIGNED, True
        return capsule


def from_dlpack(given: Any) -> Array:
    """`np.from_dlpack`, which also takes bfloat16. Nothing is copied."""
    source = _Relabelled(given)
    array = np.from_dlpack(source)
    return array.view(as_dtype("bfloat16")) if source.was_bfloat16 else array


def as_saved(loaded: Array) -> Array:
    """`np.save` writes bfloat16 as two bytes of no type, and `np.load` leaves it so."""
    return loaded.view(as_dtype("bfloat16")) if loaded.dtype == np.dtype("V2") else loaded
