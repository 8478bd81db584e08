"""Finding every file that a command's work comes from, so that no output replaces one.

The arguments name only some. A model has external data, and a script imports its neighbours and
loads its weights. Python announces each file that it opens, so these are found by listening.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from refcomp.disk import PathLike
from refcomp.overwrites import require_safe_outputs

_listeners: list[list[str]] = []


@contextmanager
def protecting(
    outputs: Sequence[PathLike | None],
    named: Iterable[PathLike],
    new_folder: PathLike | None = None,
) -> Iterator[None]:
    """Check the outputs against the named files, and then against all that the block has read."""
    require_safe_outputs(outputs, named, new_folder)
    if not any(path and os.path.isfile(path) for path in outputs):
        yield  # nothing is there to be replaced
        return
    _listen()
    opened: list[str] = []
    _listeners.append(opened)
    try:
        yield
    finally:
        _listeners.pop()
    require_safe_outputs(outputs, [*opened, *_imported()], new_folder)


@functools.cache  # Python cannot remove such a hook, so it is added once
def _listen() -> None:
    def hear(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and _listeners:
            path, _, flags = args
            if not isinstance(path, int) and not flags & os.O_WRONLY:
                _listeners[-1].append(os.path.abspath(os.fsdecode(path)))

    sys.addaudithook(hear)


def _imported() -> list[str]:
    """An import may open only a module's bytecode, and not its source."""
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    return [file for module in modules if isinstance(file := vars(module).get("__file__"), str)]
