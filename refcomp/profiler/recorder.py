"""The listener. While a run is going it only files events away, so that it disturbs little."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from refcomp.engine.tasks import Engine
from refcomp.events import Event

MOST_RUNS = 101


@dataclass(eq=False)
class Run:
    source: Any
    started: float
    lengths: Mapping[str, int]  # of dynamic axes
    events: list[Event] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return max((event.time for event in self.events), default=self.started) - self.started


class Recorder:
    """Keeps the latest runs of one graph, Program or engine. Running another clears them."""

    def __init__(self) -> None:
        self.runs: deque[Run] = deque(maxlen=MOST_RUNS)
        self._lock = threading.Lock()
        self._thread = threading.local()  # several threads may be calling the same Program

    def __call__(self, event: Event) -> None:
        own = self._thread.__dict__
        if isinstance(event.source, Engine):
            own["in_task"] = event.kind == "before_kernel"
            self._from_engine(event)
        elif own.get("in_task"):
            pass  # a Program that a task calls is part of that task
        elif event.kind == "run_start":
            with self._lock:
                own["run"] = self._begin(event)
        elif "run" in own and own["run"].source is event.source:
            own["run"].events.append(event)

    def typical(self) -> Run | None:
        """The run of median length, among those that got furthest: a failed run stops short."""
        with self._lock:
            runs = list(self.runs)
        most = max((len(run.events) for run in runs), default=0)
        whole = sorted((r for r in runs if len(r.events) == most), key=lambda run: run.seconds)
        return whole[(len(whole) - 1) // 2] if whole else None

    def _from_engine(self, event: Event) -> None:
        """An engine never repeats itself, so all of its tasks make one run."""
        with self._lock:
            if not self.runs or self.runs[-1].source is not event.source:
                self._begin(event)
            run = self.runs[-1]
            run.started = min(run.started, event.time)  # it may have been busy before we listened
            if event.kind != "run_start":
                run.events.append(event)

    def _begin(self, event: Event) -> Run:
        if self.runs and self.runs[-1].source is not event.source:
            self.runs.clear()
        self.runs.append(Run(event.source, event.time, event.details.get("lengths", {})))
        return self.runs[-1]
