"""`jit`: trace and compile a function for each new kind of call, and remember the programs."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from refcomp.compiler import compile
from refcomp.ir.errors import InputError
from refcomp.ir.types import order_of
from refcomp.tracing.recording import ACTIVE
from refcomp.tracing.trace import trace_call
from refcomp.tracing.trees import ARRAY, flatten, unflatten

if TYPE_CHECKING:
    from refcomp.runtime.program import Program


def jit(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile a NumPy function on its first call: `rc.jit(fn)`, `@rc.jit` or `@rc.jit(threads=2)`.

    It compiles again for new shapes, dtypes, orders or values of arguments that are not arrays.
    Arrays that it closes over are copied when it is traced. The options are those of `compile`.
    """
    if unknown := set(options) - set(list(inspect.signature(compile).parameters)[1:]):
        raise InputError(f"jit has no option {', '.join(sorted(unknown))}; see rc.compile")
    return functools.partial(Jitted, **options) if fn is None else Jitted(fn, **options)


class Jitted:
    """What `jit` returns."""

    def __init__(self, fn: Callable[..., Any], /, **options: Any) -> None:
        if not callable(fn):
            raise InputError(f"jit takes a function, not a {type(fn).__name__}; see rc.compile")
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._options = fn, options
        self._compiled: dict[Hashable, tuple[Program, Any]] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if ACTIVE.get() is not None:  # called by a function that is being traced: become part of it
            return self._fn(*args, **kwargs)
        arrays: list[Any] = []
        program, skeleton = self._specialised(args, kwargs, arrays)
        results = program(*arrays)
        if skeleton is ARRAY:
            return results
        return unflatten(skeleton, iter(results if isinstance(results, tuple) else [results]))

    def program(self, /, *args: Any, **kwargs: Any) -> Program:
        """The program that these arguments would run: for its `explain()`, `source` or `graph`."""
        return self._specialised(args, kwargs, [])[0]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        """Machine code cannot cross to another process, but the cache makes it quick to redo."""
        return functools.partial(Jitted, **self._options), (self._fn,)

    def _specialised(self, args: Any, kwargs: Any, arrays: list[Any]) -> tuple[Program, Any]:
        skeleton = flatten((args, kwargs) if kwargs else args, arrays), bool(kwargs)
        key = skeleton, *[_kind(array) for array in arrays]
        try:
            found = self._compiled.get(key)
        except TypeError as error:
            raise InputError(
                f"an argument is neither an array nor hashable ({error}). Pass arrays, numbers "
                "and strings in dicts, lists and tuples, or make the object immutable."
            ) from None
        if found is None:
            graph, returned = trace_call(self._fn, args, kwargs)
            found = self._compiled[key] = compile(graph, **self._options), returned
        return found


def _kind(array: Any) -> tuple[Any, ...]:
    order = None if array.flags.c_contiguous else order_of(np.asarray(array))
    return type(array), array.shape, array.dtype, order
