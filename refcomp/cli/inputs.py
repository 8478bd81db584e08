"""`--input`: reading types and arrays, and finding which of a model's inputs each is for."""

from __future__ import annotations

import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from refcomp.cli import output
from refcomp.cli.lengths import declared_dims
from refcomp.disk import read_bytes
from refcomp.ir import TensorType
from refcomp.ir.errors import FormatError, InputError
from refcomp.ir.foreign import as_saved
from refcomp.ir.types import Array

Given: TypeAlias = dict[str, Array | TensorType]


@dataclass(frozen=True)
class Declared:
    """The names of a model's inputs, as they are known before it has shapes."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    takes_any: bool = False  # a function with **kwargs

    def __contains__(self, name: str) -> bool:
        return self.takes_any or name in self.required or name in self.optional


def split_name(spec: str, is_file: Callable[[str], bool] = os.path.exists) -> tuple[str, str]:
    """`NAME=FILE` or `FILE`, where either may hold a `=`: the file that exists decides.

    `x=lr=0.1/a.npy` is `x` and `lr=0.1/a.npy`, and `lr=0.1/a.npy` alone has no name.
    """
    splits = [(spec[:n], spec[n + 1 :]) for n, letter in enumerate(spec) if letter == "="]
    splits.append(("", spec))
    return next((split for split in splits if is_file(split[1])), splits[0])


def is_type(spec: str) -> bool:
    return "=" in spec[1:].replace("<=", "") and spec.rstrip().endswith("]")


def files_of(specs: Sequence[str]) -> list[str]:
    return [split_name(spec)[1] for spec in specs if not is_type(spec)]


def _types(specs: Sequence[str]) -> dict[str, tuple[str, TensorType]]:
    """The name and the type in each spec that has them. A name may hold `=`, and a type `<=`."""
    parts = {}
    for spec in filter(is_type, specs):
        *name, text = re.split(r"(?<!<)=", spec)
        parts[spec] = "=".join(name), text
    dims = declared_dims([text for _, text in parts.values()])
    return {spec: (name, TensorType.parse(text, dims)) for spec, (name, text) in parts.items()}


def dynamic_types(specs: Sequence[str]) -> dict[str, TensorType]:
    return {name: type_ for name, type_ in _types(specs).values() if type_.is_dynamic}


def read_inputs(specs: Sequence[str], declare: Callable[[], Declared]) -> Given:
    """A type or an array for each input that is given. Only a bare FILE needs `declare`.

    A dynamic type is left out: it says what the model takes, and not what this call gives it.
    """
    types, dynamic = _types(specs), dynamic_types(specs)
    given: Given = {}
    unmatched: dict[str, Mapping[str, Array]] = {}
    spare: dict[str, list[str]] = {}
    declared = None
    for spec in specs:
        if is_type(spec):
            name, type_ = types[spec]
            given |= {} if type_.is_dynamic else {name: type_}
            continue
        name, file = split_name(spec)
        if not file.lower().endswith((".npy", ".npz")):
            raise InputError(f"--input {spec}: write NAME=float32[4,8], NAME=FILE.npy or FILE.npz")
        with _reading(file):
            arrays = _open(file)
            if name:
                given[name] = _array_named(name, arrays, file)
                continue
            declared = declared or declare()
            given.update({key: arrays[key] for key in arrays if key in declared})
        spare[file] = [key for key in arrays if key not in declared]
        if len(spare[file]) == len(arrays):
            unmatched[file] = arrays
    if declared is None:
        return _with_dtypes(given)
    for file, keys in spare.items():
        without_data = [name for name in declared.required if name not in given]
        missing = [name for name in without_data if name not in dynamic]
        wanting = next((x for x in (without_data, missing) if _in_order(keys, x)), None)
        if len(unmatched) == 1 and file in unmatched and wanting:
            with _reading(file):
                given.update(zip(wanting, unmatched[file].values(), strict=True))
        elif file in unmatched or (keys and missing):  # a misspelt name must not mean random data
            raise InputError(_no_match(file, keys, missing, declared))
        elif keys:
            output.note(f"note: {file}: not used, since no input has the name: {', '.join(keys)}")
    return _with_dtypes(given)


def _with_dtypes(given: Given) -> Given:
    return {name: x if isinstance(x, TensorType) else as_saved(x) for name, x in given.items()}


def _in_order(keys: Sequence[str], missing: Sequence[str]) -> bool:
    """Is it plain without names? One array for the one input left, or `np.savez(f, a, b)`."""
    if len(keys) == len(missing) == 1:
        return True
    return bool(keys) and list(keys) == [f"arr_{n}" for n in range(len(missing))]


def _no_match(file: str, keys: Sequence[str], missing: Sequence[str], declared: Declared) -> str:
    if not keys:
        return f"{file}: it holds no arrays"
    problem = f"{file}: no input is named {' or '.join(keys)}"
    if not missing:
        return f"{problem}. The model has {', '.join(declared.required) or 'none'}."
    return (
        f"{problem}, and nothing is given for {', '.join(missing)}.\n"
        f"  Save each array under its input's name, or give --input {missing[0]}=FILE.npy, "
        f"or --input '{missing[0]}=float32[4,8]' for random data."
    )


def _open(file: str) -> Mapping[str, Array]:
    """An archive's arrays are read only when asked for, so a spare one may hold anything."""
    loaded = np.load(io.BytesIO(read_bytes(file)), allow_pickle=False)
    return {Path(file).stem: loaded} if isinstance(loaded, np.ndarray) else loaded


def _array_named(name: str, arrays: Mapping[str, Array], file: str) -> Array:
    if name in arrays:
        return arrays[name]
    if len(arrays) == 1:
        return next(iter(arrays.values()))
    raise InputError(f"{file} holds no array named {name}. It has: {', '.join(arrays) or 'none'}")


@contextmanager
def _reading(file: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise FormatError(f"{file}: this is not a whole NumPy file of numbers ({error})") from None
