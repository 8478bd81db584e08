"""Calling, on plain arrays, a function that works only while it is traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from refcomp.interpreter import interpret
from refcomp.ir.errors import InputError
from refcomp.tracing.recording import ACTIVE
from refcomp.tracing.trace import Call
from refcomp.tracing.trees import unflatten


def also_on_arrays(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Outside a trace, it is traced for this call alone, and the interpreter runs the graph."""
    if ACTIVE.get() is not None:
        return fn(*args, **kwargs)
    call = Call(fn, args, kwargs)
    graph, returned, writes = call.trace_for_one_call()
    arrays = {x.name: array for x, (_, array) in zip(graph.inputs, call.arrays, strict=True)}
    for name in writes.values():
        others = (array for other, array in arrays.items() if other != name)
        if not arrays[name].flags.writeable:
            raise InputError(f"the function writes to {name}, which is read-only. Pass a copy.")
        if any(np.shares_memory(arrays[name], other) for other in others):
            raise InputError(
                f"the function writes to {name}, which shares memory with another argument. "
                "Pass a copy."
            )
    results = interpret(graph, *arrays.values())
    results = list(results) if isinstance(results, tuple) else [results]
    for name, result in zip(graph.output_names, results, strict=True):
        if name in writes:
            arrays[writes[name]][...] = result
    return unflatten(returned, iter(results))
