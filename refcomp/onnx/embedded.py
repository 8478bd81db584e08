"""Leaving a binary model's large tensors in its file, while protobuf parses the rest.

Parsing a whole file holds every weight twice, as the file's bytes and in the message. So this walks
the wire format, in which a field is a key, perhaps a length, and its bytes. Each large `raw_data`
is skipped, and a short random *ticket* takes its place. All else is copied as it is. A first
reading can skip this: what it cannot follow, protobuf parses whole.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import BinaryIO, TypeAlias

from refcomp.disk import PathLike, read_bytes
from refcomp.ir.limits import MOST_FILE_BYTES
from refcomp.ir.paging import LEAST_PAGED_BYTES, read_paged
from refcomp.ir.types import Array

Tickets: TypeAlias = Mapping[bytes, Callable[[], Array]]  # each reads the bytes that it stands for

TICKET_BYTES = 16
MOST_FIELDS = 1 << 18  # each is a turn of a Python loop

# From a message and a field's number in onnx.proto to what the field holds.
_TOWARDS_DATA = {
    ("model", 7): "graph",
    ("model", 25): "function",
    ("function", 7): "node",
    ("graph", 1): "node",
    ("graph", 5): "tensor",  # an initializer
    ("node", 5): "attribute",
    ("attribute", 5): "tensor",  # such as a Constant's value
    ("attribute", 6): "graph",  # such as a branch of an If
    ("tensor", 9): "raw_data",
}
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5  # the wire types


@contextmanager
def split_model(path: PathLike) -> Iterator[tuple[bytes, Tickets]]:
    """The model's bytes, with tickets for its large tensors. They are good inside the `with`."""
    with ExitStack() as stack:
        split = None
        try:
            if LEAST_PAGED_BYTES <= (size := os.path.getsize(path)) <= MOST_FILE_BYTES:
                splitter = _Splitter(stack.enter_context(open(path, "rb")))
                split = splitter.message("model", size), splitter.tickets
        except (OSError, ValueError, RecursionError):
            pass  # if something is wrong, `read_bytes` or protobuf will say what
        yield split or (read_bytes(path), {})


class _Splitter:
    def __init__(self, file: BinaryIO) -> None:
        self.tickets: dict[bytes, Callable[[], Array]] = {}
        self._file = file
        self._fields = 0

    def message(self, kind: str, size: int) -> bytes:
        """The next `size` bytes, which are a message of this kind, without its large tensors."""
        end, parts = self._file.tell() + size, []
        while self._file.tell() < end:
            self._fields += 1
            if self._fields > MOST_FIELDS:
                raise ValueError("too many fields")
            parts += self._field(kind, end)
        if self._file.tell() != end:
            raise ValueError("a field runs past the end of its message")
        return b"".join(parts)

    def _field(self, kind: str, end: int) -> list[bytes]:
        key = self._varint()
        number, wire_type = divmod(key, 8)
        if number == 0 or wire_type not in (_VARINT, _FIXED64, _DELIMITED, _FIXED32):
            raise ValueError("ONNX has no such field")
        if wire_type == _VARINT:
            return [varint(key), varint(self._varint())]
        if wire_type != _DELIMITED:
            return [varint(key), self._file.read(4 if wire_type == _FIXED32 else 8)]
        size, holds = self._varint(), _TOWARDS_DATA.get((kind, number))
        if size > end - self._file.tell():
            raise ValueError("a field runs past the end of its message")
        if holds is None or size < LEAST_PAGED_BYTES:
            content = self._file.read(size)
        elif holds == "raw_data":
            content = os.urandom(TICKET_BYTES)
            self.tickets[content] = partial(read_paged, self._file, self._file.tell(), size)
            self._file.seek(size, os.SEEK_CUR)
        else:
            content = self.message(holds, size)
        return [varint(key), varint(len(content)), content]

    def _varint(self) -> int:
        number = 0
        for shift in range(0, 64, 7):
            (byte,) = self._file.read(1)  # a ValueError at the end of the file
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise ValueError("a number has over 64 bits")


def varint(number: int) -> bytes:
    """Seven bits to a byte, lowest first. The top bit says that more follow.

    >>> list(varint(2 * 128 + 44))
    [172, 2]
    """
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
