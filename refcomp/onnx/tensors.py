"""ONNX's stored tensors as arrays. What a file declares is checked against what it holds."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from refcomp.ir import TensorType
from refcomp.ir.errors import FormatError, GraphError, Unsupported
from refcomp.ir.paging import read_paged
from refcomp.ir.sizes import Size
from refcomp.ir.types import DTYPES, Array, DType, Shape, as_dtype
from refcomp.onnx.embedded import TICKET_BYTES, Tickets
from refcomp.onnx.folding import reserve_read, reserve_table

ELEMENT_TYPES: dict[DType, int] = {
    dtype: onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in DTYPES.values()
} | {
    as_dtype("float16"): onnx.TensorProto.FLOAT16,
    as_dtype("bfloat16"): onnx.TensorProto.BFLOAT16,
}
_DTYPES = {number: dtype for dtype, number in ELEMENT_TYPES.items()}


@dataclass(frozen=True)
class DataFolder:
    """Where a model's external data may lie. A model must not be able to read any other file."""

    path: Path
    stores: tuple[Path, ...] = ()  # the other folders that a link may lead into
    tickets: Tickets = field(default_factory=dict)  # for the data in the model's own file

    @classmethod
    def of(cls, model: Path, tickets: Tickets) -> DataFolder:
        """If the model is itself a link, its data may be a link into the same place.

        Hugging Face's cache links each file of `REPO/snapshots/COMMIT/` into `REPO/blobs/`, and
        may link it on from there into a `blobs/` that lies beside `REPO`.
        """
        if not model.is_symlink():
            return cls(model.parent, (), tickets)
        stores = [model.resolve().parent]
        linked = (model.parent / model.readlink()).parent.resolve()
        if linked.name == "blobs":
            stores += [linked, linked.parent.parent / "blobs"]
        return cls(model.parent, tuple(stores), tickets)

    def find(self, location: str) -> Path:
        if Path(location).anchor or ".." in Path(location).parts:
            raise ValueError(f"its data must lie inside the model's folder, not at {location}")
        path = Path(os.path.realpath(self.path / location))
        allowed = (Path(os.path.realpath(self.path)), *self.stores)
        if not any(map(path.is_relative_to, allowed)):
            raise ValueError(f"{location} links to outside the model's folder. Copy the file in.")
        if not path.is_file():
            raise ValueError(f"its data file {location} is missing from the model's folder")
        return path


def dtype_of(element_type: int) -> DType:
    if element_type not in _DTYPES:
        names = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
        raise Unsupported(
            f"dtype {names.get(element_type, element_type)} is not supported; "
            f"convert the model to one of {', '.join(DTYPES)}"
        )
    return _DTYPES[element_type]


def dims_for(shape: Shape) -> list[int | str]:
    """As ONNX declares it: a dynamic size is a `dim_param`."""
    return [str(size) if isinstance(size, Size) else size for size in shape]


def read_tensor(tensor: onnx.TensorProto, folder: DataFolder | None) -> Array:
    """`folder` is where external data lies. Raw bytes become the array with no further copy."""
    try:
        declared = TensorType(tensor.dims, dtype_of(tensor.data_type))
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raw = _external_bytes(tensor, declared.nbytes, folder)
        elif tensor.HasField("raw_data"):
            raw = _embedded_bytes(tensor.raw_data, folder)
        else:
            return onnx.numpy_helper.to_array(tensor)
        if len(raw) != declared.nbytes:
            raise ValueError(f"{declared} takes {declared.nbytes} bytes, but it has {len(raw)}")
    except Unsupported as error:
        raise Unsupported(f"tensor {tensor.name}: {error}") from None
    except (OSError, ValueError, GraphError) as error:
        raise FormatError(f"cannot read the tensor {tensor.name}: {error}") from None
    if declared.dtype == bool:
        return np.asarray(raw.reshape(declared.shape) != 0)
    return raw.view(declared.dtype.newbyteorder("<")).reshape(declared.shape)


def _embedded_bytes(raw: bytes, folder: DataFolder | None) -> Array:
    if folder and len(raw) == TICKET_BYTES and raw in folder.tickets:
        return folder.tickets[raw]()
    return np.frombuffer(raw, np.uint8)


def _external_bytes(tensor: onnx.TensorProto, length: int, folder: DataFolder | None) -> Array:
    if folder is None:
        raise ValueError("its data is in another file, so load the model from its path")
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset = entries.get("location", ""), int(entries.get("offset", 0))
    path = folder.find(location)
    if int(entries.get("length", length)) != length:
        raise ValueError(f"its type takes {length} bytes, but it has {entries['length']}")
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise ValueError(f"{location} is a Git LFS pointer. Fetch it with `git lfs pull`.")
        if not 0 <= offset <= path.stat().st_size - length:
            raise ValueError(f"{location} ends before the data does. Is it truncated?")
        reserve_read(path, length)
        return read_paged(file, offset, length)


def read_sparse(tensor: onnx.SparseTensorProto, folder: DataFolder | None) -> Array:
    """Its indices are either flat positions or one row of coordinates for each value."""
    values, indices = read_tensor(tensor.values, folder), read_tensor(tensor.indices, folder)
    declared = TensorType(tensor.dims, values.dtype)
    reserve_table(declared.size)
    dense = np.zeros(declared.shape, values.dtype)
    try:
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
    except (IndexError, ValueError) as error:
        raise FormatError(f"cannot read the tensor {tensor.values.name}: {error}") from None
    return dense
