"""Loading a user's Python file: a plugin, or the `file.py:function` that an option names."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from refcomp.disk import PathLike, read_bytes
from refcomp.ir.errors import InputError, RefcompError

_loaded: dict[Path, ModuleType] = {}


def load_script(path: PathLike) -> ModuleType:
    """Run a file once. As with `python file.py`, it can import the files beside it."""
    file = Path(path).resolve()
    if file not in _loaded:
        source = read_bytes(path)
        module = ModuleType(f"refcomp_script_{len(_loaded)}")
        module.__file__, sys.modules[module.__name__] = str(file), module
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        with blaming_script(path):
            exec(compile(source, str(file), "exec", dont_inherit=True), vars(module))
        _loaded[file] = module
    return _loaded[file]


def script_of(spec: str) -> str:
    """The file of `FILE.py:FUNCTION`."""
    return spec.rpartition(":")[0]


def load_function(spec: str) -> Callable[..., Any]:
    path, _, name = spec.rpartition(":")
    if not path or not name.isidentifier():
        raise InputError(f"{spec}: name a function as FILE.py:FUNCTION")
    module = load_script(path)
    if not callable(function := getattr(module, name, None)):
        own = [
            n for n, f in vars(module).items() if getattr(f, "__module__", "") == module.__name__
        ]
        raise InputError(f"{path} has no function named {name}. It has: {', '.join(own) or 'none'}")
    return function  # type: ignore[no-any-return]


@contextmanager
def blaming_script(path: PathLike) -> Iterator[None]:
    """Report an exception in a user's code by its line, in place of a traceback."""
    try:
        yield
    except RefcompError:
        raise
    except Exception as error:
        file = os.path.realpath(path)
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        place = f"{path}:{line}" if line else path
        problem = str(error).replace("\n", "\n  ")
        raise InputError(f"{place}: {type(error).__name__}: {problem}") from None
