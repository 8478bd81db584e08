"""The dependency engine: say what each task reads and writes, and the order works itself out.

A reader waits for the last writer of its variable. A writer waits for that writer too, and for
every reader since. Whatever else overlaps cannot be observed, so the result is that of running the
tasks one by one in the order they were pushed. A task only waits for earlier ones: no deadlock.

A failure travels the same way as data. It *spoils* what its task should have written, and a task
that touches a spoiled variable is skipped and spoils its own.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Self, TypeAlias

from refcomp.engine import bridge
from refcomp.engine.dlpack import as_view
from refcomp.engine.regions import Region, Regions
from refcomp.events import LISTENERS, announce
from refcomp.ir.errors import InputError, RefcompError
from refcomp.streams.schedulers import require_count

__all__ = ["Engine", "EngineError", "Variable"]


class EngineError(RefcompError):
    """The engine was asked for something that it cannot do from there, or any more."""


@dataclass(frozen=True, eq=False)
class Variable:
    """A token for whatever tasks share. It holds no data."""

    engine: Engine = field(repr=False)
    name: str = ""


_Key: TypeAlias = Variable | Region


@dataclass(eq=False)
class _Task:
    fn: Callable[[], object] | None
    name: str
    number: int
    pushed: float
    reads: set[_Key]
    writes: set[_Key]
    touches: set[_Key]  # the reads and writes, and every region that overlaps one
    unmet: int = 0
    followers: list[_Task] = field(default_factory=list)


@dataclass(eq=False)
class _Failure:
    error: BaseException
    task: str
    number: int
    raised_at: int = 0  # how many tasks had been pushed when a wait last raised it


class Engine:
    """Runs tasks on `workers` threads, one for each core unless told. Use it in a `with` block."""

    def __init__(self, workers: int | None = None) -> None:
        workers = (os.cpu_count() or 1) if workers is None else workers
        require_count(workers, "workers")
        # One lock guards everything below. Tasks run without it.
        self._lock = threading.RLock()
        self._work, self._progress = (threading.Condition(self._lock) for _ in range(2))
        self._pending: set[_Task] = set()
        self._ready: deque[_Task] = deque()
        self._writer: dict[_Key, _Task] = {}
        self._readers: dict[_Key, set[_Task]] = {}
        self._spoiled: dict[_Key, _Failure] = {}
        self._unraised: set[_Failure] = set()
        self._regions = Regions()
        self._pushed = 0
        self._closed = self._announced = False
        self._process, self._local = os.getpid(), threading.local()
        self._threads = [
            threading.Thread(target=self._serve, args=(i,), name=f"refcomp-{i}", daemon=True)
            for i in range(workers)
        ]
        for thread in self._threads:
            thread.start()
        atexit.register(self._at_exit)

    def variable(self, name: str = "") -> Variable:
        return Variable(self, name)

    def push(
        self, fn: Callable[[], object], reads: Any = (), writes: Any = (), name: str | None = None
    ) -> None:
        """Queue `fn()` and return at once. `reads` and `writes` list variables or arrays."""
        if not callable(fn):
            raise InputError(f"push takes a function of no arguments, not a {type(fn).__name__}")
        self._require_same_process()
        reads, writes = self._checked(reads), self._checked(writes)
        with self._lock:
            if self._closed:
                raise EngineError("the engine is closed, and takes no more tasks")
            if LISTENERS and not self._announced:
                self._announced = True
                announce("run_start", self)
            (read, near_read), (written, near_written) = self._keys(reads), self._keys(writes)
            name = name or f"{bridge.title_of(fn)}#{self._pushed}"
            touches = near_read | near_written
            task = _Task(fn, name, self._pushed, perf_counter(), read - written, written, touches)
            try:
                self._link(task, self._blockers(touches, near_written))
            except KeyboardInterrupt:  # half a task would leave later waits hanging
                self._stop()
                raise

    def wrap(
        self,
        fn: Callable[..., object],
        reads: Iterable[int] | int | None = None,
        convert: Callable[[Any], Any] | None = None,
    ) -> Callable[..., None]:
        """Make a Program or a foreign kernel asynchronous: calling the result pushes a task.

        Array arguments are taken as written unless their positions are in `reads`. A Program takes
        its inputs, which are reads by default, and then its output arrays. A foreign kernel gets
        the caller's own arrays, or `convert` of each, such as `np.from_dlpack`.
        """
        return bridge.wrap(self.push, fn, reads, convert)

    def wait_for(self, variable: Any) -> None:
        """Wait for the tasks pushed so far on a variable or array. Raise what spoiled it, once."""
        self._require_outside("wait_for")
        given = self._checked(variable)
        with self._lock:
            _, keys = self._keys(given)
            blockers = self._blockers(keys, keys)
            self._wait(lambda: self._pending.isdisjoint(blockers))
            if spoiled := keys & self._spoiled.keys():
                # Raising forgives. Tasks on other views of that memory must be skipped first.
                doomed = {task for task in self._pending if task.touches & spoiled}
                self._wait(lambda: self._pending.isdisjoint(doomed))
                self._raise({self._spoiled.pop(key) for key in spoiled if key in self._spoiled})

    def wait_all(self) -> None:
        """Wait for every task. Raise the first failure that no wait has raised, and start clean."""
        self._require_outside("wait_all")
        with self._lock:
            self._wait(lambda: not self._pending)
            self._spoiled.clear()
            self._announced = False
            self._raise(set(self._unraised))

    def current_stream(self) -> int:
        """Inside a task: the number of the worker that is running it, from 0."""
        if not hasattr(self._local, "stream"):
            raise EngineError("current_stream() is only known inside one of this engine's tasks")
        return int(self._local.stream)

    def close(self) -> None:
        """`wait_all`, then stop the workers. Ctrl-C drops the tasks that have not started."""
        self._require_outside("close")
        try:
            with self._lock:  # held throughout, so that no push slips in between the two
                try:
                    if not self._closed:
                        self.wait_all()
                finally:
                    self._stop()
        finally:
            if not self._pending:
                for thread in self._threads:
                    thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._stop()
            return
        try:
            self.close()
        except Exception as failure:
            if error is None:
                raise
            if failure is not error:  # the block's own error is the one to show
                error.add_note(f"A task of the engine failed too: {failure!r}")

    # The rule of the module's opening, as bookkeeping. All of it runs under the lock.

    def _blockers(self, touches: set[_Key], writes: set[_Key]) -> set[_Task]:
        writers = {self._writer[key] for key in touches if key in self._writer}
        return writers.union(*(self._readers.get(key, ()) for key in writes))

    def _link(self, task: _Task, blockers: set[_Task]) -> None:
        self._pushed += 1
        self._pending.add(task)
        for key in task.reads:
            self._readers.setdefault(key, set()).add(task)
        for key in task.writes:
            self._writer[key] = task
            self._readers.pop(key, None)  # to wait for this task is to wait for them
        task.unmet = len(blockers)
        for blocker in blockers:
            blocker.followers.append(task)
        if not blockers:
            self._ready.append(task)
            self._work.notify()

    def _finish(self, task: _Task, failure: _Failure | None) -> None:
        if failure:
            self._spoiled.update(dict.fromkeys(task.writes, failure))
            if task.number >= failure.raised_at:  # a skip after the last raise is news
                self._unraised.add(failure)
        for key in task.reads:
            self._readers.get(key, set()).discard(task)
            if not self._readers.get(key):
                self._readers.pop(key, None)
        for key in task.writes:
            if self._writer.get(key) is task:
                del self._writer[key]
        for follower in task.followers:
            follower.unmet -= 1
            if not follower.unmet:
                self._ready.append(follower)
                self._work.notify()
        task.reads, task.writes, task.touches, task.followers = set(), set(), set(), []  # let go
        self._pending.remove(task)
        self._progress.notify_all()

    def _keys(self, things: Iterable[Any]) -> tuple[set[_Key], set[_Key]]:
        """The keys of these variables and arrays; and the same, with all that overlap them."""
        found = [(t, [t]) if isinstance(t, Variable) else self._regions.find(t) for t in things]
        return {own for own, _ in found}, {key for _, near in found for key in near}

    # The workers.

    def _serve(self, stream: int) -> None:
        self._local.stream = stream
        while self._run_next(stream):
            pass

    def _run_next(self, stream: int) -> bool:
        idle_since = perf_counter()
        with self._lock:
            self._work.wait_for(lambda: self._ready or self._closed)
            if self._closed:
                return False
            task = self._ready.popleft()
            causes = [self._spoiled[key] for key in task.touches if key in self._spoiled]
        failure = min(causes, key=lambda cause: cause.number, default=None)
        if failure is None:
            try:
                self._run(task, stream, idle_since)
            except BaseException as error:  # even SystemExit: it belongs to whoever waits
                error.add_note(f"Raised in the engine's task {task.name}.")
                failure = _Failure(error, task.name, task.number)
        task.fn = None
        with self._lock:
            self._finish(task, failure)
        return True

    def _run(self, task: _Task, stream: int, idle_since: float) -> None:
        assert task.fn is not None
        if not LISTENERS:
            task.fn()
            return
        announce("op_start", self, task.name, stream=stream, time=max(task.pushed, idle_since))
        announce("before_kernel", self, task.name, stream=stream)
        try:
            task.fn()
        finally:
            announce("after_kernel", self, task.name, stream=stream)
            announce("op_end", self, task.name, stream=stream)

    # Waiting and stopping.

    def _wait(self, over: Callable[[], bool]) -> None:
        while not over():
            if self._closed:
                raise EngineError("the engine was interrupted, and dropped its remaining tasks")
            self._progress.wait(0.1)  # on Windows, Ctrl-C cannot break into an endless wait

    def _raise(self, failures: set[_Failure]) -> None:
        if not failures:
            return
        self._unraised -= failures
        for failure in failures:
            failure.raised_at = self._pushed
        first, *others = sorted(failures, key=lambda failure: failure.number)
        for other in others[:5]:
            first.error.add_note(f"Task {other.task} failed too: {other.error!r}")
        if others[5:]:
            first.error.add_note(f"So did {len(others) - 5} more.")
        raise first.error

    def _stop(self) -> None:
        with self._lock:
            self._closed = True
            self._work.notify_all()
        atexit.unregister(self._at_exit)

    def _at_exit(self) -> None:
        """An engine that was never closed still finishes its work, unless Ctrl-C ended Python."""
        interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
        if os.getpid() == self._process and not interrupted:
            self.close()

    # Refusals.

    def _checked(self, things: Any) -> list[Any]:
        """Variables and NumPy views, from one variable or array or from several."""
        several = isinstance(things, Iterable) and not bridge.is_array(things)
        checked = []
        for thing in things if several else [things]:
            if bridge.is_array(thing):
                thing = as_view(thing, f"the {type(thing).__name__}")
            elif not isinstance(thing, Variable):
                raise InputError(
                    f"the engine tracks arrays and what engine.variable() returns, "
                    f"not a {type(thing).__name__}"
                )
            elif thing.engine is not self:
                raise InputError(f"{thing} belongs to another engine")
            checked.append(thing)
        return checked

    def _require_outside(self, method: str) -> None:
        self._require_same_process()
        if hasattr(self._local, "stream"):
            raise EngineError(
                f"{method}() was called inside a task, where it could wait for itself. "
                "List what the task needs in its reads, or push the rest as another task."
            )

    def _require_same_process(self) -> None:
        if os.getpid() != self._process:
            raise EngineError("an engine's workers do not survive a fork. Make a new Engine here.")
