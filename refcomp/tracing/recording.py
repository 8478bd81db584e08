"""The state of one trace: the graph so far, and what the user's code calls each value."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from types import FrameType
from typing import Any

import numpy as np

from refcomp.ir import Builder, Graph, Node, Value
from refcomp.ir.builder import source_line, user_frame, warn
from refcomp.ir.errors import GraphError, TraceError, Unsupported
from refcomp.ir.names import Names
from refcomp.ir.sharing import same_bits
from refcomp.ir.sizes import holds_size
from refcomp.tracing.adopted import Adopted
from refcomp.tracing.advice import DIFFERENT_SIZES
from refcomp.tracing.unrolling import MANY_NODES, warn_of_idle_loops, warn_of_unrolling

ACTIVE: ContextVar[Recording | None] = ContextVar("recording", default=None)


def current() -> Recording:
    """The recording that is in progress."""
    recording = ACTIVE.get()
    if recording is None:
        raise refuse("a traced array is used after its trace ended", "Return it instead.")
    return recording


def refuse(problem: str, advice: str = "") -> TraceError:
    """An error that shows the user's line, and what to write instead."""
    recording = ACTIVE.get()
    origins = recording.origins if recording and recording.origins else [source_line(user_frame())]
    return TraceError("\n  ".join(filter(None, [problem, origins[0], advice])))


def warn_of_other_rules(given: Any) -> None:
    """A pandas Series, say, skips NaN, aligns by label, and divides by n - 1 in `std`."""
    kind = type(given)
    if hasattr(kind, "is_selection"):
        np.asarray(given)  # which refuses
    if getattr(kind, "__array_ufunc__", None) not in (None, np.ndarray.__array_ufunc__):
        warn(
            f"a {kind.__name__} is traced as a plain array, so NumPy's rules replace its own",
            "Convert it yourself, with np.asarray(x), if NumPy's rules are what you want.",
        )


class Recording:
    """Importers and passes set `origins` and `prefix`. Otherwise the user's frames supply both."""

    def __init__(
        self,
        builder: Builder,
        origins: Sequence[str] | None = None,
        outer: Recording | None = None,
    ) -> None:
        self.builder = builder
        self.origins = origins
        self.outer = outer
        """Of the body of a loop or a branch: the recording around it."""
        self.captures: dict[Value, Value] = {}
        """From each value of `outer` that the body reads, to the input that stands for it."""
        self.sequence: dict[Value, int] = {}
        """For each node's result, how many nodes came before it."""
        self.known: dict[Value, Node | Value] = {}
        """From a value that depends on no input, to its node or to the value that it captures."""
        self.of_lengths: set[Value] = set()
        """The values that would be known, but for the lengths of dynamic axes."""
        self.remembered: OrderedDict[Value, Any] = OrderedDict()  # the data of some; see known.py
        self.remembered_bytes = 0
        self.prefix: str | None = None
        self.labels: dict[Value, str] = {}
        self.adopted = Adopted()
        self.has_gradients = False
        self._captured: dict[int, tuple[Any, Value]] = {}
        self._frame: FrameType | None = None

    @contextmanager
    def active(self) -> Iterator[Recording]:
        token = ACTIVE.set(self)
        try:
            yield self
        finally:
            ACTIVE.reset(token)

    def nested(self, title: str) -> Recording:
        """A recording of the same kind, for the body of a loop or a branch."""
        return type(self)(Builder(title), self.origins, self)

    @property
    def scopes(self) -> list[Recording]:
        """This recording, and those around it."""
        return [self, *self.outer.scopes] if self.outer else [self]

    def reach(self, value: Value, owner: Recording) -> Value:
        """A value of one of the `scopes`, as this graph sees it."""
        if owner is self or self.outer is None:
            return value
        if value.data is not None:
            return self.capture(value.data, value.name)
        value = self.outer.reach(value, owner)
        if value not in self.captures:
            self.outer._read_labels()
            name = self.outer.labels.get(value, value.name)
            self.captures[value] = self.builder.input(name, value.shape, value.dtype)
            if self.outer.is_known(value):
                self.known[self.captures[value]] = value
        return self.captures[value]

    def is_known(self, value: Value) -> bool:
        return value.data is not None or value in self.known

    def emit(self, op: str, operands: Sequence[Value], attrs: Mapping[str, Any]) -> Value:
        origins = self.origins
        if origins is None:
            frame = user_frame()
            self._read_labels()
            self._frame, origins = frame, [source_line(frame)]
        name = self.prefix and f"{self.prefix}.{op}"
        try:
            result = self.builder.op(op, *operands, name=name, origins=origins, **attrs)
        except GraphError as error:
            shapes = [x.shape for x in operands]
            if op == "broadcast":
                shapes.append(tuple(attrs["shape"]))
            do_meet = len(set(shapes)) > 1 and holds_size(shapes)
            raise TraceError(f"{error}\n  {DIFFERENT_SIZES}" if do_meet else str(error)) from None
        self.sequence[result] = len(self.sequence)
        if len(self.sequence) == MANY_NODES and self.origins is None:
            warn_of_unrolling()
        if all(self.is_known(x) or x in self.of_lengths for x in operands):
            node = self.builder.producer(result)
            if self.of_lengths.intersection(operands) or (node and node.sizes):
                self.of_lengths.add(result)
            else:
                self.known[result] = node or result
        return result

    def capture(self, array: Any, name: str | None = None) -> Value:
        """A plain array as a constant. It is copied once, unless it changes between uses."""
        if isinstance(array, np.ma.MaskedArray | np.matrix):
            raise refuse(f"cannot trace a {type(array).__name__}", "Use a plain array.")
        warn_of_other_rules(array)
        if id(array) in self._captured:
            value = self._captured[id(array)][1]
            if same_bits(np.asarray(value.data), np.asarray(array)):
                return value
        try:
            value = self.builder.constant(array, name or (self.prefix and f"{self.prefix}.c"))
        except Unsupported as error:
            raise refuse(str(error)) from None
        self._captured[id(array)] = array, value
        if self.origins is None and value.size > 1:
            frame = user_frame()
            for label, found in [*frame.f_locals.items(), *frame.f_globals.items()]:
                if found is array:
                    self.labels.setdefault(value, label)
        return value

    @property
    def captured_arrays(self) -> list[Any]:
        return [array for array, _ in self._captured.values() if isinstance(array, np.ndarray)]

    def finish(self, outputs: Sequence[Value], names: Sequence[str] = ()) -> Graph:
        self._read_labels()
        self._frame = None
        self._captured.clear()
        self.remembered.clear()
        graph = self.builder.build(*outputs, names=names)
        if self.origins is None:
            warn_of_idle_loops(graph)
        return _relabelled(graph, self.labels)

    def final_names(self) -> dict[Value, str]:
        """What `finish` would call each node's result, if it came now."""
        self._read_labels()
        graph = self.builder.build()
        named = zip(graph.nodes, _relabelled(graph, self.labels).nodes, strict=True)
        return {node.result: renamed.name for node, renamed in named}

    def _read_labels(self) -> None:
        """By now the last op's result has been assigned, perhaps to a variable."""
        for label, found in list(self._frame.f_locals.items()) if self._frame else ():
            if hasattr(type(found), "__refcomp_op__") and found.recording is self:
                self.labels.setdefault(found.latest, label)


def _relabelled(graph: Graph, labels: Mapping[Value, str]) -> Graph:
    names = Names(value.name for value in graph.inputs)
    inner = graph.values[len(graph.inputs) :]
    renamed = {value: value for value in graph.inputs}
    for value in sorted(inner, key=lambda value: value not in labels):
        renamed[value] = replace(value, name=names.fresh(labels.get(value, value.name)))
    nodes = [
        replace(n, operands=tuple(renamed[v] for v in n.operands), result=renamed[n.result])
        for n in graph.nodes
    ]
    outputs = tuple(renamed[value] for value in graph.outputs)
    return replace(graph, nodes=tuple(nodes), outputs=outputs)
