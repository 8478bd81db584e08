"""Large constants lie in temporary files, and take memory only while they are being read.

A kernel reads a packed copy of each weight, but the graph must still hold the original. So the
original is *spilled*: written to a file that has no name, which nothing else can change, and mapped
read-only. It is an ordinary array: the system pages it in when it is read, and `release` hands the
pages back. The file goes when the last array in it does.

This changes only where bytes lie, so a first reading can skip it. Where no file can be made, the
bytes stay in memory.

>>> weights = frozen(np.ones((512, 512), np.float32))
>>> release(weights)
>>> float(weights.sum()), weights.flags.writeable
(262144.0, False)
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import shutil
import tempfile
import weakref
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from refcomp.ir.types import Array

LEAST_PAGED_BYTES = 256 << 10
CHUNK_BYTES = 256 << 10  # what is in transit stays in the cache
SPARE_DISK_BYTES = 256 << 20  # left for other programs
MOST_MAPPINGS = 16_384  # a quarter of what Linux allows a process
DEFAULT_FOLDER = "/var/tmp"  # unlike /tmp, it is on a disk, and not itself in memory


def frozen(array: Array) -> Array:
    """The same elements, row-major, where nothing can write to them. Copied only if need be."""
    if array.flags.c_contiguous and array.flags.aligned and is_paged(array):
        return array
    if (stored := _spill(map(np.ascontiguousarray, chunks(array)), array.nbytes)) is not None:
        return stored.view(array.dtype).reshape(array.shape)
    return np.array(array, order="C")


def read_paged(file: BinaryIO, start: int, size: int) -> Array:
    """Part of a file, as an array of bytes. It is shorter than `size` if the file ends first.

    Mapping `file` itself would save the copy, but then saving over it would crash this process.
    """
    file.seek(start)
    parts = (file.read(min(CHUNK_BYTES, size - done)) for done in range(0, size, CHUNK_BYTES))
    if (stored := _spill(parts, size)) is not None:
        return stored
    file.seek(start)
    return np.frombuffer(file.read(size), np.uint8)


def release(*arrays: Array) -> None:
    """Hand back the pages of those arrays that lie in a file. They can still be read."""
    for mapping in map(_owner, arrays):
        if isinstance(mapping, _Mapping):
            _libc().madvise(mapping.address, mapping.size, mmap.MADV_DONTNEED)


def is_paged(array: Array) -> bool:
    return isinstance(_owner(array), _Mapping)


def identity(array: Array) -> Hashable:
    """For an array in a file, a key that no other contents will ever have. Otherwise None.

    An address alone may be used again, but a reference to a file that has gone equals no other.
    """
    if not is_paged(array):
        return None
    return weakref.ref(_owner(array)), array.ctypes.data, array.shape, array.strides, array.dtype


def chunks(*arrays: Array) -> Iterator[Any]:
    """The bits of arrays of one type, in row-major order, a little at a time and side by side."""
    itemsize = arrays[0].itemsize
    yield from np.nditer(
        [array.view(f"u{itemsize}") for array in arrays],
        flags=["external_loop", "buffered", "zerosize_ok"],
        order="C",
        buffersize=min(arrays[0].size, CHUNK_BYTES // itemsize),
    )


def _owner(array: Array) -> object:
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    return base


def _spill(parts: Iterable[Any], size: int) -> Array | None:
    """The parts as one array of `size` bytes in a new file, or None if they must stay in memory."""
    if size < LEAST_PAGED_BYTES or os.name != "posix" or len(_MAPPINGS) >= MOST_MAPPINGS:
        return None
    folder = os.environ.get("TMPDIR") or DEFAULT_FOLDER
    try:
        if shutil.disk_usage(folder).free < size + SPARE_DISK_BYTES:
            return None
        with tempfile.TemporaryFile(dir=folder) as file:
            # Through a mapping, a full disk would be a signal. Through `write` it is an exception.
            file.writelines(parts)
            file.flush()
            return np.asarray(_Mapping(file.fileno(), size)) if file.tell() == size else None
    except OSError:
        return None


class _Mapping:
    """A file, mapped read-only. Python's `mmap` would hold a descriptor open for every weight."""

    def __init__(self, descriptor: int, size: int) -> None:
        address = _libc().mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == ctypes.c_void_p(-1).value:
            raise OSError("the file cannot be mapped")
        self.address, self.size = address, size
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, True),  # True means read-only
        }
        _MAPPINGS.add(self)
        # Not at exit, when a thread or another exit handler may still be reading.
        weakref.finalize(self, _libc().munmap, address, size).atexit = False


_MAPPINGS: weakref.WeakSet[_Mapping] = weakref.WeakSet()


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    pointer, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    libc.mmap.argtypes = [pointer, size, number, number, number, ctypes.c_long]
    libc.mmap.restype = pointer
    libc.munmap.argtypes = [pointer, size]
    libc.madvise.argtypes = [pointer, size, number]
    return libc
