"""One run of the tuner: compile a candidate, check it, time it, and write down what happened."""

from __future__ import annotations

import functools
import itertools
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from refcomp.compiler import compile
from refcomp.disk import PathLike
from refcomp.ir import Graph
from refcomp.ir.errors import InputError, ScheduleError
from refcomp.ir.inputs import bind_inputs, random_inputs
from refcomp.ir.types import Array
from refcomp.loops import Nest, Target
from refcomp.tuned import file
from refcomp.tuned.file import Entry, Machine, Trial
from refcomp.tuned.kernels import Choices, aliases, defaults_of, scheduled_with, structure
from refcomp.tuned.schedules import checked_schedule
from refcomp.tuning import contest
from refcomp.tuning.search import hill_climb, hottest_first
from refcomp.tuning.space import Candidate, Space

if TYPE_CHECKING:
    from refcomp.runtime.program import Program

KEPT, NOT_FASTER, DISAGREES, WITHDRAWN = "kept", "not faster", "disagrees", "withdrawn"
PROFILING_TURNS = 5
FINAL_ROUNDS = 21
NOT_FOR_TUNING = ("tuning", "schedules", "stages", "streams", "hook")


class Attempt(NamedTuple):
    """A trial, with what it means for the whole model. Its seconds are estimates."""

    kernel: str
    trial: Trial
    seconds: float | None
    """The model's time with this candidate."""
    best_seconds: float


@dataclass(frozen=True)
class Outcome:
    """Where tuning has got to."""

    machine: Machine
    default_seconds: float
    attempts: Sequence[Attempt]
    """Those of this model's kernels, with the ones from earlier runs."""
    tuned_kernels: int
    is_exhausted: bool = False
    """Whether nothing is left to try."""
    ratios: Sequence[float] = ()
    """The tuned model's time over the default's, in fresh rounds at the end."""


def tune(
    graph: Graph,
    path: PathLike,
    seconds: float = 60,
    inputs: Sequence[Array] | None = None,
    *,
    progress: Callable[[Outcome], object] = lambda _: None,
    timer: contest.Timer = contest.kernel_seconds,
    clock: Callable[[], float] = time.monotonic,
    **options: Any,
) -> Outcome:
    """Search for faster schedules, for `rc.compile(graph, tuning=path)`.

    Args:
        graph: What to tune.
        path: The file. It is written after every trial, and if it exists, the search goes on.
        seconds: No trial begins after this long. The first compile comes on top.
        inputs: An array for each input. The default is random ones.
        progress: Called before the first trial, and after each.
        timer: From a program and its inputs to each kernel's seconds.
        clock: What `seconds` is measured by.
        **options: Those that `compile` will be given, such as `threads` or `fast_math`.
    """
    if not isinstance(graph, Graph):
        raise InputError(f"cannot tune a {type(graph).__name__}: use rc.trace or rc.load first")
    if refused := [name for name in NOT_FOR_TUNING if name in options]:
        raise InputError(f"tune has no option {refused[0]}")
    if not seconds >= 0:
        raise InputError(f"seconds must be a number from 0 up, not {seconds!r}")
    arrays = random_inputs(graph) if inputs is None else bind_inputs(graph.inputs, inputs)
    session = _Session(graph, arrays, path, timer, options)
    progress(session.outcome())
    deadline, trials, is_exhausted = clock() + seconds, session.trials(), False
    while not is_exhausted and clock() < deadline:
        is_exhausted = next(trials, None) is None
        if not is_exhausted:
            progress(session.outcome())
    ratios = session.compare_with_default()
    return replace(session.outcome(), is_exhausted=is_exhausted, ratios=ratios)


@dataclass
class _Kernel:
    """Equal layers, which are tuned together."""

    names: list[str]
    space: Space
    entry: Entry
    seconds: float  # of all of them, by default


class _Session:
    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Array],
        path: PathLike,
        timer: contest.Timer,
        options: Mapping[str, Any],
    ) -> None:
        self.path, self.inputs, self.timer = path, inputs, timer
        self.compile = functools.partial(compile, graph, **options)
        self.tuning = file.read(path) if os.path.isfile(path) and os.path.getsize(path) else {}
        seen: dict[str, Any] = {}
        self.default = self.best = self.compile(hook=seen.__setitem__)
        self.expected = contest.answer_of(self.default, inputs)
        self.machine = Machine.of(self.default.target)
        self.entries = self.tuning.setdefault(self.machine, {})
        self.kernels = dict(self._profiled(seen["lower"]))
        if self._tuned_kernels():
            self.best = self._program({})
        file.write(path, self.tuning)

    def _profiled(self, lowered: Mapping[str, Nest]) -> Iterator[tuple[str, _Kernel]]:
        """Each structure's kernel. An entry measured against other defaults starts anew."""
        target, equals = self.default.target, defaultdict(list)
        for name, nest in lowered.items():
            equals[structure(nest)].append(name)
        turns = [self.timer(self.default, self.inputs) for _ in range(PROFILING_TURNS)]
        for key, names in equals.items():
            nest, defaults = lowered[names[0]], defaults_of(self.default.plan.nests[names[0]])
            if key not in self.entries or self.entries[key].defaults != defaults:
                self.entries[key] = Entry(_about(nest), defaults)
            try:
                checked_schedule(nest, target, self.entries[key], "")
            except ScheduleError as error:
                raise file.damaged(self.path, f"in kernel {key}, {error}") from None
            seconds = statistics.median(sum(turn[name] for name in names) for turn in turns)
            yield key, _Kernel(names, Space(nest, target), self.entries[key], seconds)

    def trials(self) -> Iterator[str]:
        """Each step of it is one trial."""
        kernels = {key: kernel for key, kernel in self.kernels.items() if kernel.seconds > 0}
        return hottest_first(
            {key: self._search(key) for key in kernels},
            {key: kernel.seconds for key, kernel in kernels.items()},
            {key: len(kernel.entry.trials) for key, kernel in kernels.items()},
        )

    def _search(self, key: str) -> Iterator[Candidate]:
        space, entry = self.kernels[key].space, self.kernels[key].entry
        start, stages = space.candidate(entry.choices), set(aliases(space.lowered).values())
        assert start is not None
        earlier = [{}, *(trial.choices for trial in entry.trials)]
        valid = [x for x in earlier if all(name.rpartition(".")[0] in stages for name in x)]
        tried = filter(None, map(space.candidate, valid))
        yield from hill_climb(start, space.neighbours, lambda x, _: self._wins(key, x), tried)

    def _wins(self, key: str, candidate: Candidate) -> bool:
        """One trial: the best program, against itself with this kernel changed."""
        kernel, program = self.kernels[key], self._program({key: candidate.choices})
        verdict, ratio = DISAGREES, None
        if contest.agrees(contest.answer_of(program, self.inputs), self.expected):
            rounds = contest.rounds_of(program, self.best, self.inputs, self.timer)
            wins, measured = contest.contest(rounds, kernel.names)
            verdict, ratio = KEPT if wins else NOT_FASTER, round(measured, 3)
        if verdict == KEPT:
            self.best, kernel.entry.choices = program, candidate.choices
        numbers = [trial.number for entry in self.entries.values() for trial in entry.trials]
        kernel.entry.trials.append(
            Trial(max(numbers, default=0) + 1, verdict, ratio, candidate.choices)
        )
        file.write(self.path, self.tuning)
        return verdict == KEPT

    def _program(self, changed: Mapping[str, Choices]) -> Program:
        choices = {key: kernel.entry.choices for key, kernel in self.kernels.items()} | {**changed}

        def schedule(nest: Nest, target: Target) -> Nest:
            return scheduled_with(nest, target, choices[structure(nest)])

        return self.compile(stages={"schedule": schedule})

    def compare_with_default(self) -> list[float]:
        """Fresh rounds, which chose nothing. If the tuned model loses, its choices go."""
        if not self._tuned_kernels():
            return []
        rounds = contest.rounds_of(self.best, self.default, self.inputs, self.timer)
        pairs = itertools.islice(rounds, FINAL_ROUNDS)
        ratios = [contest.ratio_of(a, b, b.keys()) for a, b in pairs]
        lower_quartile, _, _ = statistics.quantiles(ratios)
        if lower_quartile > 1:
            for entry in (kernel.entry for kernel in self.kernels.values()):
                entry.choices = {}
                entry.trials = [
                    replace(x, verdict=WITHDRAWN) if x.verdict == KEPT else x for x in entry.trials
                ]
            file.write(self.path, self.tuning)
        return ratios

    def outcome(self) -> Outcome:
        """The trials in order, each applied to its kernel's share of the default's time."""
        seconds = {key: kernel.seconds for key, kernel in self.kernels.items()}
        default, attempts = sum(seconds.values()), []
        trials = [(x, key) for key, kernel in self.kernels.items() for x in kernel.entry.trials]
        for trial, key in sorted(trials, key=lambda pair: pair[0].number):
            with_it = None
            if trial.ratio is not None:
                with_it = sum(seconds.values()) + seconds[key] * (trial.ratio - 1)
                seconds[key] *= trial.ratio if trial.verdict == KEPT else 1
            name = self.kernels[key].names[0]
            attempts.append(Attempt(name, trial, with_it, sum(seconds.values())))
        return Outcome(self.machine, default, attempts, self._tuned_kernels())

    def _tuned_kernels(self) -> int:
        return sum(len(kernel.names) for kernel in self.kernels.values() if kernel.entry.choices)


def _about(nest: Nest) -> str:
    """For a reader of the file."""
    ops = ", ".join(dict.fromkeys(node.op for node in nest.graph.nodes))
    return f"{ops}: {', '.join(str(x.type) for x in nest.graph.inputs)} -> {nest.output.type}"
