"""The bridge: run anybody's kernel as a task, on anybody's arrays.

A foreign kernel knows nothing of the engine's variables, so its arguments have to stand for them.
DLPack tells where any library's array lies in memory, without copying it. Those addresses are the
variable, which is why a PyTorch tensor, a NumPy view of it and a slice of that all meet.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from refcomp.engine.dlpack import as_view
from refcomp.ir import Graph
from refcomp.ir.errors import InputError
from refcomp.ir.inputs import bind_inputs
from refcomp.ir.lengths import filled
from refcomp.runtime.writes import writable_arrays

# None of these can change between the push and the run.
SCALARS = (bool, int, float, complex, str, bytes, type(None), np.number, np.bool_)


def is_array(thing: Any) -> bool:
    return hasattr(thing, "__dlpack__")


def wrap(
    push: Callable[..., None],
    fn: Callable[..., object],
    reads: Iterable[int] | int | None,
    convert: Callable[[Any], Any] | None,
) -> Callable[..., None]:
    """A function that pushes a call of `fn`, with its array arguments as the variables."""
    if not callable(fn):
        raise InputError(f"wrap takes a function or a Program, not a {type(fn).__name__}")
    graph = fn.graph if hasattr(fn, "graph") and isinstance(fn.graph, Graph) else None
    title = title_of(fn)
    written = set(_writes(fn).values()) if graph else set()
    read = _positions(reads, graph)
    if graph and reads is not None and (both := read & written):
        name = graph.inputs[min(both)].name
        raise InputError(f"reads lists position {min(both)}, but {title} writes to {name}")
    read -= written

    def pushed(*args: Any, **options: Any) -> None:
        views = {
            i: as_view(a, f"argument {i} of {title}") for i, a in enumerate(args) if is_array(a)
        }
        others = {i: a for i, a in enumerate(args) if i not in views}
        for key, other in (*others.items(), *options.items()):
            if not isinstance(other, SCALARS):
                raise InputError(
                    f"argument {key} of {title} is a {type(other).__name__}, which the engine "
                    "cannot track. Pass each array by position, and otherwise plain scalars."
                )
        if graph is not None:
            call = _program_call(fn, graph, [views.get(i, a) for i, a in enumerate(args)], options)
        elif read and max(read) >= len(args):
            raise InputError(
                f"reads lists position {max(read)}, but {title} got {len(args)} arguments"
            )
        elif convert is np.from_dlpack:  # the views are just that, without its false read-only flag
            given = [np.asarray(views[i]) if i in views else a for i, a in enumerate(args)]
            call = partial(fn, *given, **options)
        else:
            given = [convert(a) if convert and i in views else a for i, a in enumerate(args)]
            call = partial(fn, *given, **options)
        push(
            call,
            reads=[view for i, view in views.items() if i in read],
            writes=[view for i, view in views.items() if i not in read],
        )

    return pushed


def title_of(fn: Any) -> str:
    """What errors and events call a task."""
    while isinstance(fn, partial):
        fn = fn.func
    if isinstance(graph := getattr(fn, "graph", None), Graph):
        return graph.name
    return str(getattr(fn, "__name__", type(fn).__name__))


def _writes(program: Any) -> Mapping[int, int]:
    """From the position of each output that a Program writes in place, to that of the input."""
    return program.plan.writes if hasattr(program, "plan") else {}


def _positions(reads: Iterable[int] | int | None, graph: Graph | None) -> frozenset[int]:
    if reads is None:
        return frozenset(range(len(graph.inputs)) if graph else ())
    positions: list[Any] = list(reads) if isinstance(reads, Iterable) else [reads]
    for position in positions:
        if not isinstance(position, Integral) or int(position) < 0:
            raise InputError(f"reads lists the positions of arguments, from 0, not {position!r}")
        if graph and int(position) >= len(graph.inputs):
            raise InputError(
                f"reads lists position {position}, which is not an input of {graph.name}"
            )
    return frozenset(positions)


def _program_call(
    program: Any, graph: Graph, args: Sequence[Any], options: Mapping[str, Any]
) -> Callable[[], object]:
    """Check now what can be checked, so that a mistake is raised at the line that made it."""
    count, writes = len(graph.inputs), _writes(program)
    separate = [name for n, name in enumerate(graph.output_names) if n not in writes]
    if options or len(args) != count + len(separate):
        names = [*(value.name for value in graph.inputs), *separate]
        raise InputError(
            f"{graph.name} takes its inputs and then its output arrays, by position: "
            f"{', '.join(names)}. It got {len(args) + len(options)} arguments."
        )
    inputs, rest = args[:count], iter(args[count:])
    arrays = bind_inputs(graph.inputs, inputs)
    lengths = program.lengths_of(arrays) if graph.dims else {}
    written = writable_arrays(program.graph, program.plan.writes, inputs) if writes else {}
    outputs = tuple(written[n] if n in written else next(rest) for n in range(len(graph.outputs)))
    for name, value, out in zip(graph.output_names, graph.outputs, outputs, strict=True):
        writable = isinstance(out, np.ndarray) and out.flags.writeable
        wanted = filled(value.type, lengths)
        if not writable or (out.shape, out.dtype) != (wanted.shape, wanted.dtype):
            raise InputError(f"output {name} of {graph.name} needs a writable {wanted} array")
    return partial(program, *inputs, out=outputs[0] if len(outputs) == 1 else outputs)
