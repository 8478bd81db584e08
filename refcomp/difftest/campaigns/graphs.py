"""The trials of a campaign on graphs: which graph has which number, and what failures amount to."""

from __future__ import annotations

import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from refcomp.difftest.campaigns import steering, worker
from refcomp.difftest.campaigns.findings import Finding, attempt, save_finding
from refcomp.difftest.campaigns.trial import Subject, ops_in
from refcomp.difftest.generating.case import Case
from refcomp.difftest.generating.features import settings_for, some_features
from refcomp.difftest.generating.generator import generate
from refcomp.difftest.generating.genome import Alphabet, Genome, build
from refcomp.difftest.generating.shrinker import shrink
from refcomp.difftest.judging.report import Report
from refcomp.difftest.judging.verdict import Difference
from refcomp.ir.errors import RefcompError
from refcomp.ir.types import DType

MOST_TRIES = {"hang": 8, "crash": 40}  # to shrink one; each try that fails costs a new worker


@dataclass(frozen=True)
class Graphs:
    subject: Subject
    job: worker.Job
    seed: int
    ops: list[str]
    dtypes: list[str]
    features: list[str]
    found: steering.Found | None = None
    """What steering found, if there was any."""

    def task(self, n: int) -> Callable[[], tuple[str, Counter[str]]]:
        """Trial `n`, to be run anywhere. It gives a symptom, or "", and what was covered."""
        return partial(_try, self.job, self._maker(n), n)

    def _maker(self, n: int) -> Callable[[], Case]:
        seed = f"{self.seed}/{n}"
        if self.found and (genome := self.found.genome(self.seed, n)):
            return partial(_steered, genome, self.found.alphabet, self.features, seed)
        options: dict[str, Any] = {"features": self.features, "small": self.subject.fast}
        return partial(generate, seed, self.ops, self.dtypes, **options)

    def findings(self, failures: Mapping[int, str]) -> Iterator[Finding]:
        """One failure is shrunk. Those with its symptom that seem to have its cause join it."""
        left = {n: self._maker(n)() for n in sorted(failures)}
        while left:
            n = next(iter(left))
            symptom = failures[n]
            small = self._shrunk(left.pop(n), symptom)
            report = attempt(self.job, small, True)[0]
            if report.ok:
                note = Difference("it failed once, and not when it was tried again")
                report = Report((), symptom.partition(":")[0], note, small.inputs)
            has_its_cause = self._test_of_cause(small, symptom)
            alike = [m for m in left if failures[m] == symptom and has_its_cause(left[m])]
            left = {m: other for m, other in left.items() if m not in alike}
            yield Finding(report, small, (n, *alike))

    def save(self, finding: Any, parent: Path) -> Finding:
        return save_finding(finding, self.subject, parent, self.seed, self.job.timeout)

    def _shrunk(self, case: Case, symptom: str) -> Case:
        def fails(case: Case) -> bool:
            return symptom_of(attempt(self.job, case, False)[0]) == symptom

        if "edge_cases" in case.settings and symptom not in MOST_TRIES:  # which inputs failed?
            settings = {key: x for key, x in case.settings.items() if key != "edge_cases"}
            inputs = attempt(self.job, case, False)[0].inputs[: len(case.inputs)]
            if [x.shape for x in inputs] == [x.shape for x in case.inputs]:
                case = Case(case.graph, inputs, {**settings, "threads": 1})
        return shrink(case, fails, MOST_TRIES.get(symptom, 200))

    def _test_of_cause(self, small: Case, symptom: str) -> Callable[[Case], bool]:
        """Another graph has all its ops, or takes a user's pass through all the same code."""
        if ":" in symptom and not self.subject.against:  # an exception, from the same line
            return lambda case: True
        if ":" in symptom:  # all of another system's exceptions may come from one line
            message = self._message(small)
            return lambda case: self._message(case) == message or _has_ops_of(small, case)

        def path(case: Case) -> frozenset[int]:
            if not self.subject.own_passes or symptom in MOST_TRIES:
                return frozenset()
            return frozenset(worker.call(self.job, steering.probe, case).path)

        if not small.graph.nodes and self.subject.against:  # it cannot return that dtype
            return lambda case: _dtypes_in(small) <= _dtypes_in(case)
        code = path(small)
        return lambda case: _has_ops_of(small, case) or (bool(code) and code <= path(case))

    def _message(self, case: Case) -> list[str]:
        difference = attempt(self.job, case, False)[0].difference
        return difference.problem.splitlines()[:1] if difference else []


def _has_ops_of(small: Case, case: Case) -> bool:
    return ops_in(small.graph) <= ops_in(case.graph)


def _dtypes_in(case: Case) -> set[DType]:
    return {value.dtype for value in case.graph.values}


def symptom_of(report: Report) -> str:
    """What must stay the same while a case shrinks: the stage, and any exception's place."""
    raised = re.match(r"\w+ at \S+:\d+", report.difference.problem if report.difference else "")
    return f"{report.stage}: {raised[0]}" if raised else report.stage or ""


def _steered(genome: Genome, alphabet: Alphabet, features: list[str], seed: str) -> Case:
    case, rng = build(genome, alphabet), random.Random(seed)
    settings = settings_for(some_features(features, rng), rng)
    return replace(case, settings={**case.settings, **settings})


def _made(subject: Subject, make: Callable[[], Any]) -> Any:
    return make()


def _try(job: worker.Job, make: Callable[[], Case], n: int) -> tuple[str, Counter[str]]:
    try:
        case = worker.call(replace(job, timeout=worker.START_SECONDS), _made, make)
    except worker.Lost as lost:
        raise RefcompError(f"graph {n} could not be made: {lost.args[1]}") from None
    report, covered = attempt(job, case, False)
    return symptom_of(report), covered
