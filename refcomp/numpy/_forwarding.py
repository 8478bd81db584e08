"""The names that come from NumPy. Outside a trace, each is NumPy's own object."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from refcomp.ir.sizes import Size, holds_size, is_extent
from refcomp.numpy._index_tricks import INDEX_TRICKS
from refcomp.numpy._replacing import with_arrays_traced
from refcomp.tracing.recording import ACTIVE
from refcomp.tracing.sizes import folded
from refcomp.tracing.tracer import HANDLERS, Tracer

# To these a list is several arrays, not one, and NumPy looks inside it.
_TAKE_SEVERAL = {np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack}
_TAKE_SEVERAL |= {np.block, np.select, np.choose, np.linalg.multi_dot}
_FOLDS: dict[Any, Any] = {np.prod: np.multiply, np.sum: np.add}


def attribute(module: ModuleType, name: str) -> Any:
    found = getattr(module, name)
    if ACTIVE.get() is None:
        return found
    if isinstance(found, np.ufunc) or (callable(found) and found in HANDLERS):
        return found if found in _TAKE_SEVERAL or found is np.ufunc else _Stacking(found)
    return INDEX_TRICKS.get(name, found)


def _is_dynamic_shape(x: Any) -> bool:
    return isinstance(x, list | tuple) and holds_size(x) and all(map(is_extent, x))


class _Stacking:
    """A function that makes one traced array of a list of traced values: `np.mean([a, b])`."""

    def __init__(self, function: Any) -> None:
        self.__wrapped__ = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self.__wrapped__
        if function in _FOLDS and len(args) == 1 and not kwargs and _is_dynamic_shape(args[0]):
            return folded(_FOLDS[function], args[0])
        # NumPy hands the call over by itself to a traced array, and a ufunc's also to a size.
        takers = Tracer | Size if isinstance(function, np.ufunc) else Tracer
        if not any(isinstance(x, takers) for x in args):
            args = tuple(with_arrays_traced(args))
        return function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "__wrapped__"), name)
        return _Stacking(found) if name in ("reduce", "accumulate", "outer") else found

    def __eq__(self, other: object) -> bool:
        return bool(other == self.__wrapped__)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


class _Submodules:
    """Makes `import refcomp.numpy.random` give `numpy.random` itself, and so on at any depth."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("refcomp.numpy."):
            return None
        real = name.removeprefix("refcomp.")
        exists = real in sys.modules or importlib.util.find_spec(real) is not None
        return ModuleSpec(name, self) if exists else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        name = placeholder.__name__
        sys.modules[name] = importlib.import_module(name.removeprefix("refcomp."))


def alias_submodules() -> None:
    """It goes first. Python's own finder would run a file of NumPy's again, under the new name."""
    sys.meta_path.insert(0, _Submodules())
