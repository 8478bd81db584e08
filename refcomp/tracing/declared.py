"""The `shapes=` of `jit`: which of a call's arrays have dynamic axes, and of what sizes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from refcomp.ir import Builder, TensorType
from refcomp.ir.errors import InputError
from refcomp.ir.lengths import checked_lengths
from refcomp.ir.sizes import Size, dims_of, is_extent, plain, sizes_in
from refcomp.ir.types import Shape
from refcomp.tracing.trace import Call

_EXAMPLE = 'shapes={"x": (n, 64)}, with n = rc.Dim("n", max=512)'


class DeclaredShapes:
    """Shapes by name. That of `cache` holds for `cache.0.keys` too, unless a longer name does."""

    def __init__(self, fn: Callable[..., Any], shapes: Any) -> None:
        if not isinstance(shapes, Mapping):
            raise InputError(f"shapes must be a dict by parameter name, as in {_EXAMPLE}")
        self._shapes = dict(pair for key, x in shapes.items() for pair in _by_path(str(key), x))
        dims_of(sizes_in(tuple(self._shapes.values())))  # one name cannot have two capacities
        self._parameters = _named_parameters(fn)
        for name in self._shapes:
            if self._parameters is not None and name.split(".")[0] not in self._parameters:
                raise InputError(
                    f"shapes names {name}, but the function has no such parameter. "
                    f"It has {', '.join(self._parameters) or 'none'}."
                )

    def of(self, call: Call) -> list[Shape | None]:
        """For each of the call's arrays. A name may also stand for an optional one left out."""
        paths = [path for path, _ in call.arrays]
        for name in self._shapes:
            if not any(_is_within(path, name) for path in paths):
                self._require_left_out(name, call)
        names = [[name for name in self._shapes if _is_within(path, name)] for path in paths]
        return [self._shapes[max(found, key=len)] if found else None for found in names]

    def _require_left_out(self, name: str, call: Call) -> None:
        others = [x for path, x in call.others.items() if _is_within(path, name)]
        if given := [x for x in others if x is not None]:
            raise InputError(
                f"shapes names {name}, which holds no array but a {type(given[0]).__name__}. "
                f"Pass np.array({name})."
            )
        parameter, paths = name.split(".")[0], [path for path, _ in call.arrays]
        is_unknown = self._parameters is None or any(_is_within(x, parameter) for x in paths)
        if is_unknown and not others:
            raise InputError(
                f"shapes names {name}, but this call has no such array. "
                f"It has {', '.join(paths) or 'none'}."
            )

    def types(self, call: Call) -> dict[int, TensorType]:
        """By position among the call's arrays, once those are seen to fit their shapes."""
        builder, types = Builder(call.title), {}
        for position, shape in enumerate(self.of(call)):
            if shape is not None:
                name, array = call.arrays[position]
                if len(shape) != array.ndim:
                    raise InputError(
                        f"{name} has shape {array.shape}, but shapes gives it {shape}, "
                        "which has another number of axes"
                    )
                types[position] = builder.input(name, shape, array.dtype).type
        checked_lengths(builder.build(), [call.arrays[position][1] for position in types])
        return types


def _by_path(path: str, given: Any) -> Iterator[tuple[str, Shape]]:
    is_sequence = isinstance(given, list | tuple)
    if is_sequence and all(is_extent(n) and (isinstance(n, Size) or n >= 0) for n in given):
        yield path, tuple(map(plain, given))
    elif isinstance(given, Mapping) or (is_sequence and not any(map(is_extent, given))):
        for key, inner in given.items() if isinstance(given, Mapping) else enumerate(given):
            yield from _by_path(f"{path}.{key}", inner)
    else:
        raise InputError(
            f"the shape of {path} must be a tuple of numbers and Dims, not {given!r}. "
            f"Write {_EXAMPLE}."
        )


def _is_within(path: str, name: str) -> bool:
    return path == name or path.startswith(f"{name}.")


def _named_parameters(fn: Callable[..., Any]) -> list[str] | None:
    """None if it may take others too."""
    try:
        parameters = inspect.signature(fn).parameters
    except (TypeError, ValueError):
        return None
    takes_any = any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters.values())
    return None if takes_any else list(parameters)
