"""A model's files, as Hugging Face lays them out: in a folder of the user's, or on the hub."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from refcomp.disk import PathLike, read_text
from refcomp.examples.llama import Llama
from refcomp.extras import require_extra
from refcomp.generation.config import parse_config
from refcomp.generation.weights import EMBEDDING, HEAD, assemble, require_tensors
from refcomp.ir.errors import FormatError, InputError, Unsupported
from refcomp.ir.types import as_dtype

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
SMALL_FILES = (
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    INDEX,
)
FLOATS = ("F32", "BF16", "F16", "F64")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


class Folder:
    """Opening one reads only the small files, so a refusal comes before the weights' download."""

    def __init__(self, name: PathLike = DEFAULT_MODEL) -> None:
        self.name = os.fspath(name)
        self.path = Path(os.path.expanduser(name))
        self._is_on_hub = not os.path.isdir(self.path)
        if os.path.isfile(self.path):
            raise InputError(f"{name}: this is a file. Name the folder that holds config.json.")
        if self._is_on_hub:
            if not _HUB_NAME.fullmatch(self.name):
                raise InputError(f"{name}: no such folder. A model on the hub is named OWNER/NAME.")
            self.path = _download(self.name, SMALL_FILES)
        file = self.path / "config.json"
        self.config = parse_config(_read_object(file), str(file))

    def settings(self, file: str) -> dict[str, Any]:
        """One of the JSON files that a model may lack."""
        return _read_object(self.path / file) if (self.path / file).exists() else {}

    def load(self, dtype: Any = np.float32) -> Llama:
        """The model, with its matrices in `dtype`."""
        self.download_weights()
        as_dtype("bfloat16")  # so that NumPy knows the name, which safetensors will ask it for
        with ExitStack() as stack:
            stored: dict[str, tuple[Any, str]] = {}  # by name: the open file, and the name there
            for name in self._weight_files:
                file = stack.enter_context(_opened(self.path / name))
                stored |= {key: (file, key) for key in file.keys()}  # noqa: SIM118 (not a dict)
            config, head = self.config, f"{HEAD}.weight"
            if config.is_tied and head in stored:
                # A tied pair may be stored under either name. If both are stored, both are used.
                stored.setdefault(f"{EMBEDDING}.weight", stored[head])
                config = replace(config, is_tied=False)
            headers = {name: file.get_slice(key) for name, (file, key) in stored.items()}
            for name, header in headers.items():
                if header.get_dtype() not in FLOATS:
                    raise Unsupported(
                        f"{self.name}: {name} is stored as {header.get_dtype()}. "
                        "Use the model as it was before it was quantised."
                    )
            shapes = {name: tuple(header.get_shape()) for name, header in headers.items()}
            require_tensors(config, shapes, self.name)

            def read(name: str) -> Any:
                file, key = stored[name]
                return file.get_tensor(key)

            return assemble(config, read, dtype)

    def download_weights(self) -> None:
        if self._is_on_hub and not all((self.path / x).exists() for x in self._weight_files):
            _download(self.name, self._weight_files, revision=self.path.name)

    @functools.cached_property
    def _weight_files(self) -> tuple[str, ...]:
        if (self.path / WEIGHTS).exists() or not (self.path / INDEX).exists():
            return (WEIGHTS,)
        shards = self.settings(INDEX).get("weight_map")
        if not isinstance(shards, dict) or not all(map(_is_file_name, shards.values())):
            raise FormatError(f"{self.path / INDEX}: weight_map must name files in its own folder")
        return tuple(sorted(set(shards.values())))


def _is_file_name(name: object) -> bool:
    return isinstance(name, str) and Path(name).name == name


def _read_object(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path}: this is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise FormatError(f"{path}: it must hold a JSON object")
    return document


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    safetensors = require_extra("safetensors", "generate")
    if not path.is_file():
        raise FormatError(f"{path}: no such file. Weights are read only from safetensors files.")
    try:
        file = safetensors.safe_open(path, "np")
    except (safetensors.SafetensorError, OSError) as error:
        raise FormatError(
            f"{path}: cannot read it as safetensors ({error}).\n"
            "  It may be cut short, or be a Git LFS pointer, which `git lfs pull` replaces."
        ) from None
    with file:
        yield file


def _download(name: str, files: tuple[str, ...], revision: str | None = None) -> Path:
    """Those of the files that the model has. The hub's client keeps them, and works offline."""
    hub = require_extra("huggingface_hub", "generate")
    bar = require_extra("huggingface_hub.utils", "generate").tqdm
    # With a delay, files that are already here show no progress bar.
    delayed = type("Bar", (bar,), {"__init__": functools.partialmethod(bar.__init__, delay=1)})
    fetch = functools.partial(hub.hf_hub_download, name, tqdm_class=delayed)
    try:
        folder = Path(fetch("config.json", revision=revision)).parent  # named after its commit
        for file in files:
            with suppress(hub.errors.EntryNotFoundError):
                fetch(file, revision=folder.name)
        return folder
    except Exception as error:  # the client passes on those of its HTTP library too
        reason = "\n  ".join(filter(None, str(error).splitlines()))
        raise InputError(
            f"{name}: this is not a folder, and it cannot be downloaded.\n  {reason}"
        ) from None
