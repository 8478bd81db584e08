"""The *places* outside its arguments' arrays that a function can read: attributes, globals, items.

The search is static. It starts from the function and its arguments, and follows only the names
that the user's code mentions. For a method that returns `x * self.gain`, `self.gain` is a place,
and an attribute `self.calls` that nothing reads is not.
"""

from __future__ import annotations

import builtins
import dis
import functools
import inspect
import os
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from refcomp.tracing.tracer import Tracer

MISSING: Any = object()  # what an empty place reads as
MOST_ITEMS = 1000  # of a longer list or dict, only the length is a place
MOST_PLACES = 20_000
_READS_ANY_ATTRIBUTE = {"getattr", "vars", "__dict__", "asdict", "astuple"}
_INSTALLED = tuple({sysconfig.get_path(kind) + os.sep for kind in ("stdlib", "purelib", "platlib")})
_LEAVES = (int, float, complex, str, bytes, type(None), np.ndarray, np.generic, np.dtype, Tracer)


class Place(NamedTuple):
    path: str  # as the user would write it
    identity: Hashable
    read: Callable[[], Any]
    on_object: bool  # whether the way to it leads through an attribute
    is_length: bool = False


class Mentions(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]


def search(fn: Callable[..., Any], arguments: Mapping[str, Any]) -> Search:
    """A name that one method mentions may lead to another, so search until no new name appears."""
    names: set[str] = set()
    while True:
        found = Search(fn, arguments, frozenset(names))
        if found.mentioned <= names:
            return found
        names |= found.mentioned


class Search:
    """One breadth-first walk over what is reachable through the attributes called `names`."""

    def __init__(
        self, fn: Callable[..., Any], arguments: Mapping[str, Any], names: frozenset[str]
    ) -> None:
        self.places: list[Place] = []
        self.mentioned: set[str] = set()
        """The names in all the code that was reached."""
        self._names = names
        owners = [inspect.unwrap(fn), getattr(fn, "__self__", None), *arguments.values()]
        self._packages = {_package(owner) for owner in owners} - {"numpy", "refcomp"}
        self._packages -= sys.stdlib_module_names
        roots = [("self", fn), *arguments.items()]
        self._pending = deque((path, value, False) for path, value in roots)
        seen: dict[int, Any] = {}
        while self._pending and len(self.places) < MOST_PLACES:
            path, value, on_object = self._pending.popleft()
            if not isinstance(value, _LEAVES) and id(value) not in seen:
                seen[id(value)] = value
                self._visit(path, value, on_object)

    def _visit(self, path: str, value: Any, on_object: bool) -> None:
        match value:
            case FunctionType():
                self._visit_function(value)
            case MethodType():
                self._follow(path, value.__self__, value.__func__)
            case staticmethod() | classmethod():
                self._follow(path, value.__func__)
            case property():
                self._follow(path, value.fget, value.fset)
            case functools.cached_property():
                self._follow(path, value.func)
            case partial():
                self._follow(path, value.func, *value.args, *value.keywords.values())
            case list() | tuple() | dict() | set() | deque():
                self._visit_items(path, value, on_object)
                self._visit_attributes(path, value)  # of a subclass
            case ModuleType() | type() if not self._is_users(value):
                pass
            case _:
                self._visit_attributes(path, value)

    def _visit_function(self, function: FunctionType) -> None:
        self._follow("self", getattr(function, "__wrapped__", None))
        if not self._is_users(function):
            return
        names, scope = names_in(function.__code__), function.__globals__
        self.mentioned |= names.globals | names.attributes
        for name in sorted(names.globals):
            value = scope.get(name, MISSING)
            is_builtin = value is MISSING and name in vars(builtins)
            if isinstance(value, ModuleType):
                self._follow(name, value)
            elif not is_builtin:
                self._add(name, scope, name, partial(scope.get, name, MISSING), False)
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            self._add(name, cell, name, partial(_contents, cell), False)
        for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
            self._follow(name, parameter.default)
        self._visit_attributes(function.__name__, function)

    def _visit_items(self, path: str, items: Any, on_object: bool) -> None:
        if not isinstance(items, tuple):
            length = Place(f"len({path})", (id(items), len), items.__len__, on_object, True)
            self.places.append(length)
        if len(items) > MOST_ITEMS:
            return
        if isinstance(items, set):
            members: Callable[[], Any] = partial(frozenset, items)
            self.places.append(Place(path, (id(items), set), members, on_object, True))
        else:
            for key in list(items) if isinstance(items, dict) else range(len(items)):
                self._add(f"{path}[{key!r}]", items, key, partial(_item, items, key), on_object)

    def _visit_attributes(self, path: str, owner: Any) -> None:
        classes = (owner if isinstance(owner, type) else type(owner)).__mro__
        own = {} if isinstance(owner, type) else getattr(owner, "__dict__", {})
        defaults = {name: MISSING for name in own if self._is_read(name)}
        on_object = not isinstance(owner, ModuleType)  # a module's attributes are its globals
        self._follow(path, own.get("__wrapped__"))
        for class_ in filter(self._is_users, reversed(classes)):
            for name, member in vars(class_).items():
                if isinstance(member, MemberDescriptorType):  # one of its __slots__
                    if self._is_read(name):
                        read = partial(getattr, owner, name, MISSING)
                        self._add(f"{path}.{name}", owner, name, read, True)
                elif name.startswith("__") and name.endswith("__"):
                    if name not in ("__init__", "__post_init__", "__repr__") and callable(member):
                        self._follow(path, member)  # such as __call__, which no code names
                elif self._is_read(name):
                    read = partial(vars(class_).get, name, MISSING)
                    self._add(f"{class_.__name__}.{name}", class_, name, read, True)
                    # The instance may come to hide a value, or to hold a cached property's.
                    defaults[name] = MISSING if hasattr(member, "__get__") else member
        if not isinstance(owner, type):
            for name, default in defaults.items():
                self._add(f"{path}.{name}", owner, name, partial(own.get, name, default), on_object)

    def _add(
        self, path: str, owner: Any, key: Any, read: Callable[[], Any], on_object: bool
    ) -> None:
        self.places.append(Place(path, (id(owner), key), read, on_object))
        self._pending.append((path, read(), on_object))

    def _follow(self, path: str, *values: Any) -> None:
        self._pending.extend((path, value, False) for value in values)

    def _is_read(self, name: str) -> bool:
        any_name = not self._names.isdisjoint(_READS_ANY_ATTRIBUTE)
        return name in self._names or (any_name and not str(name).startswith("__"))

    def _is_users(self, defined: Any) -> bool:
        """A library's caches and counters are its own affair, unless its code is being traced."""
        package = _package(defined)
        if package in self._packages:
            return True
        if package in ("numpy", "refcomp") or package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return not file.startswith(_INSTALLED)


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Mentions:
    """What a function mentions, with the lambdas and comprehensions inside it."""
    globals_, attributes = set[str](), set[str]()
    for instruction in _instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME"):
            globals_.add(instruction.argval)
        elif instruction.opname.endswith(("_ATTR", "_METHOD")):
            attributes.add(instruction.argval)
    return Mentions(frozenset(globals_), frozenset(attributes))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _package(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0]
    defined = value if isinstance(value, type | FunctionType | MethodType) else type(value)
    return str(defined.__module__).partition(".")[0]


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _item(items: Any, key: Any) -> Any:
    if isinstance(items, dict):
        return dict.get(items, key, MISSING)
    return items[key] if key < len(items) else MISSING
