"""Events: whatever runs a graph says what it is doing, and anything may listen.

The interpreter, a Program and the engine all announce the same five moments, so one profiler
serves them all. They test `if LISTENERS:` first, so a run that nobody watches pays nothing.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import perf_counter
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypeAlias

__all__ = ["LISTENERS", "Event", "announce", "listening"]

Kind: TypeAlias = Literal["run_start", "op_start", "before_kernel", "after_kernel", "op_end"]
NO_DETAILS: Mapping[str, Any] = MappingProxyType({})


class Event(NamedTuple):  # which is several times quicker to make than a frozen dataclass
    """One moment of a run. Between `op_start` and `before_kernel`, an op is waiting."""

    kind: Kind
    op: str  # empty for run_start
    time: float  # seconds, on the clock of time.perf_counter
    stream: int
    thread: int
    source: Any  # the Graph, Program or Engine that is running
    details: Mapping[str, Any] = NO_DETAILS


Listener: TypeAlias = Callable[[Event], object]
LISTENERS: list[Listener] = []


def announce(
    kind: Kind,
    source: Any,
    op: str = "",
    *,
    time: float | None = None,
    stream: int = 0,
    thread: int | None = None,
    details: Mapping[str, Any] | None = None,
) -> None:
    """Tell every listener. Give `time` and `thread` to replay what native code recorded."""
    time = perf_counter() if time is None else time
    thread = threading.get_ident() if thread is None else thread
    deliver([Event(kind, op, time, stream, thread, source, details or NO_DETAILS)])


def deliver(events: Sequence[Event]) -> None:
    for listener in tuple(LISTENERS):  # a copy, since another thread may stop listening
        for event in events:
            listener(event)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener` with every event, from every thread, until the block ends."""
    LISTENERS.append(listener)
    try:
        yield
    finally:
        LISTENERS.remove(listener)


def announcing(
    source: Any, run_op: Callable[..., Any], lengths: Mapping[str, int] = NO_DETAILS
) -> Callable[..., Any]:
    """Announce a run, and wrap `run_op(node, ...)` to announce each op. Such ops never wait."""

    def announced(node: Any, *args: Any) -> Any:
        announce("op_start", source, node.name)
        announce("before_kernel", source, node.name)
        result = run_op(node, *args)
        announce("after_kernel", source, node.name)
        announce("op_end", source, node.name)
        return result

    announce_run(source, lengths)
    return announced


def announce_run(source: Any, lengths: Mapping[str, int] | None, time: float | None = None) -> None:
    """A graph with dynamic axes also says how long they are in this run."""
    announce("run_start", source, time=time, details=lengths and {"lengths": dict(lengths)})
