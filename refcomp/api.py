"""`jit`: trace and compile a function for each new kind of call, and remember the programs."""

from __future__ import annotations

import functools
import inspect
import reprlib
import sys
import types
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from refcomp.compiler import all_of, compile
from refcomp.ir.errors import InputError
from refcomp.ir.inputs import as_array
from refcomp.ir.sizes import holds_size
from refcomp.ir.types import TensorType, order_of
from refcomp.kept import KeptPrograms
from refcomp.tracing.declared import DeclaredShapes
from refcomp.tracing.guards import Guards
from refcomp.tracing.orders import dense_order
from refcomp.tracing.places import search
from refcomp.tracing.recording import ACTIVE
from refcomp.tracing.trace import Call
from refcomp.tracing.trees import ARRAY, flatten, unflatten
from refcomp.tracing.unrolling import warn_of_many_functions

if TYPE_CHECKING:
    from refcomp.runtime.program import Program

_COPY = "._undecorated"
MOST_SKELETONS = 1024  # kinds of call for which it is remembered which arrays are dynamic


def jit(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile a NumPy function on its first call: `rc.jit(fn)`, `@rc.jit` or `@rc.jit(threads=2)`.

    It compiles again for new shapes, dtypes, orders or values of arguments that are not arrays,
    and when an attribute or a global that it reads has changed. Arrays that it closes over are
    copied when it is traced. If it writes to an argument, the caller's array changes, as in NumPy.

    With `shapes={"x": (n, 64)}`, where `n` is a `Dim`, it compiles once for every length of `x`.
    The other options are those of `compile`.
    """
    if "writes" in options:
        raise InputError("jit has no option writes: it sees which arguments the function writes to")
    if unknown := set(options) - {"shapes", *list(inspect.signature(compile).parameters)[1:]}:
        raise InputError(f"jit has no option {', '.join(sorted(unknown))}; see rc.compile")
    return functools.partial(Jitted, **options) if fn is None else Jitted(fn, **options)


class _Compiled(NamedTuple):
    program: Program
    returned: Any  # the skeleton of the function's result
    guards: Guards
    written: frozenset[int]  # the positions of the arrays that it writes to


class Jitted:
    """What `jit` returns."""

    def __init__(self, fn: Callable[..., Any], /, **options: Any) -> None:
        if not callable(fn):
            raise InputError(f"jit takes a function, not a {type(fn).__name__}; see rc.compile")
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._options = fn, options
        self._kept = KeptPrograms[_Compiled](getattr(fn, "__name__", type(fn).__name__))
        self._unguarded: set[Hashable] = set()  # the places that tracing itself changes
        shapes = options.get("shapes")
        self._declared = None if shapes is None else DeclaredShapes(fn, shapes)
        self._are_dynamic: dict[Hashable, list[bool]] = {}  # by skeleton, for each array

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if ACTIVE.get() is not None:  # called by a function that is being traced: become part of it
            return self._fn(*args, **kwargs)
        arrays: list[Any] = []
        converted: dict[int, Any] = {}
        program, skeleton, _, written = self._specialised(args, kwargs, arrays, converted)
        if converted and written:
            for at in written.intersection(converted):
                _require_shared(converted[at], arrays[at], program.graph.inputs[at].name)
        results = program(*arrays)
        if skeleton is ARRAY:
            return results[0] if written and isinstance(results, tuple) else results
        return unflatten(skeleton, iter(results if isinstance(results, tuple) else [results]))

    def program(self, /, *args: Any, **kwargs: Any) -> Program:
        """The program that these arguments would run: for its `explain()`, `source` or `graph`."""
        return self._specialised(args, kwargs, [], {}).program

    def transformed(self, change: Callable[[Callable[..., Any]], Callable[..., Any]]) -> Jitted:
        """`jit(change(fn))`, with the same options. It is how `grad(jit(fn))` stays compiled."""
        return Jitted(change(self._fn), **self._options)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        """Machine code cannot cross to another process, but the cache makes it quick to redo."""
        decorated = isinstance(self._fn, types.FunctionType) and _named_like(self._fn) is self
        return _unpickled, (self._undecorated if decorated else self._fn, self._options)

    @functools.cached_property
    def _undecorated(self) -> Callable[..., Any]:
        """Pickle finds a function by its name, which `@jit` took. This copy has another."""
        fn: Any = self._fn
        copy = types.FunctionType(
            fn.__code__, fn.__globals__, None, fn.__defaults__, fn.__closure__
        )
        functools.update_wrapper(copy, fn)
        del copy.__wrapped__  # type: ignore[attr-defined]
        copy.__kwdefaults__, copy.__qualname__ = fn.__kwdefaults__, fn.__qualname__ + _COPY
        return copy

    def _specialised(
        self, args: Any, kwargs: Any, arrays: list[Any], converted: dict[int, Any]
    ) -> _Compiled:
        skeleton = (
            flatten((args, kwargs) if kwargs else args, arrays, (), converted),
            bool(kwargs),
        )
        try:
            if self._declared is None:
                key = skeleton, *[_kind(array) for array in arrays]
            else:
                key = skeleton, *self._dynamic_kinds(skeleton, args, kwargs, arrays)
            found = self._kept.get(key)
        except TypeError as error:
            raise InputError(
                f"an argument is neither an array nor hashable ({error}). Pass arrays, numbers "
                "and strings in dicts, lists and tuples, or make the object immutable."
            ) from None
        if found is not None and found.guards.hold():
            return found
        # `key` alone finds the program that ran last. With its guards' values, it finds any.
        call = Call(self._fn, args, kwargs)
        found = self._kept.get((key, self._guards(call).key))
        if found is None:
            call.types = self._declared.types(call) if self._declared else {}
            graph, returned, changed, writes = call.trace()
            self._unguarded |= changed
            warn = functools.partial(warn_of_many_functions, has_gradients=call.has_gradients)
            hook = all_of(warn, self._options.get("hook"))
            options = {name: x for name, x in self._options.items() if name != "shapes"}
            program = compile(graph, **{**options, "hook": hook}, writes=writes)
            names = set(writes.values())
            written = frozenset(n for n, value in enumerate(graph.inputs) if value.name in names)
            found = _Compiled(program, returned, self._guards(call), written)
            described = {**_described(call), **found.guards.described()}
            self._kept.add((key, found.guards.key), found, found.program, described)
        self._kept.alias(key, (key, found.guards.key))
        return found

    def _dynamic_kinds(self, skeleton: Any, args: Any, kwargs: Any, arrays: list[Any]) -> list[Any]:
        """The shape and strides of a dynamic array are left to the program, which checks them."""
        are_dynamic = self._are_dynamic.get(skeleton)
        if are_dynamic is None:
            assert self._declared is not None
            are_dynamic = list(map(holds_size, self._declared.of(Call(self._fn, args, kwargs))))
            if len(self._are_dynamic) >= MOST_SKELETONS:
                self._are_dynamic.clear()
            self._are_dynamic[skeleton] = are_dynamic
        return [
            (type(array), array.dtype) if is_dynamic else _kind(array)
            for array, is_dynamic in zip(arrays, are_dynamic, strict=True)
        ]

    def _guards(self, call: Call) -> Guards:
        return Guards(search(self._fn, call.others).places, self._unguarded)


def _kind(array: Any) -> tuple[Any, ...]:
    """Gaps count too: they decide whether a reshape is a view."""
    if array.flags.c_contiguous:
        return type(array), array.shape, array.dtype, False, None
    plain = np.asarray(array)
    return type(array), array.shape, array.dtype, dense_order(plain) is None, order_of(plain)


def _require_shared(given: Any, array: Any, name: str) -> None:
    """If a second conversion gives other memory, then each is a copy."""
    if array.size and not np.may_share_memory(array, as_array(given)):
        raise InputError(
            f"the function writes to {name}, but this {type(given).__name__} gives NumPy only a "
            "copy of its data, so the write would be lost. Pass np.array(x), and read that after."
        )


def _described(call: Call) -> dict[str, str]:
    described = {name: reprlib.repr(value) for name, value in call.others.items()}
    for name, array in call.arrays:
        *_, has_gaps, order = _kind(array)
        described[name] = f"{TensorType.of(array)}{f' in order {order}' if order else ''}"
        described[name] += " with gaps" if has_gaps else ""
    described.update((call.arrays[at][0], str(x)) for at, x in call.types.items() if x.is_dynamic)
    return described


def _named_like(fn: Callable[..., Any]) -> Any:
    """What the function's module holds under its name."""
    found = sys.modules.get(fn.__module__)
    for name in getattr(fn, "__qualname__", "").removesuffix(_COPY).split("."):
        found = getattr(found, name, None)
    return found


def _unpickled(fn: Callable[..., Any], options: dict[str, Any]) -> Jitted:
    """A worker that is sent one function many times compiles it once."""
    owner = _named_like(fn) if isinstance(fn, types.FunctionType) else None
    if isinstance(owner, Jitted) and vars(owner).get("_undecorated") is fn:
        return owner
    return Jitted(fn, **options)
