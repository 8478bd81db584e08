"""The trials of a campaign on NumPy programs, and their findings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from refcomp.difftest.campaigns import worker
from refcomp.difftest.campaigns.graphs import symptom_of
from refcomp.difftest.campaigns.trial import Subject
from refcomp.difftest.judging.report import Report
from refcomp.difftest.judging.verdict import Difference
from refcomp.difftest.programs.comparing import CALLED, try_script
from refcomp.difftest.programs.script import Script, simpler
from refcomp.difftest.programs.writer import in_numpy, write_script
from refcomp.disk import write_atomically

MOST_TRIES = 300
TEST = '''"""Fails for as long as this program, once traced, differs from NumPy."""

from refcomp.difftest import Script, try_script

SCRIPT = Script(
    setup=(
{setup}
    ),
    body=(
{body}
    ),
    namespace={namespace!r},
)


def test_finding():
    report, _ = try_script(SCRIPT, jit={jit})
    assert report.ok, str(report)
'''


@dataclass(frozen=True, repr=False)
class ScriptFinding:
    report: Report
    script: Script
    graphs: tuple[int, ...]
    """The numbers of the programs that seem to fail for this cause."""
    folder: Path | None = None

    @property
    def stage(self) -> str:
        return self.report.stage or ""

    def __str__(self) -> str:
        saved = [f"saved in {self.folder}"] if self.folder else []
        return "\n".join([str(replace(self.report, agreed=())), str(self.script), *saved])

    __repr__ = __str__


@dataclass(frozen=True)
class Scripts:
    job: worker.Job
    seed: int
    jit: bool

    def task(self, n: int) -> Callable[[], tuple[str, Counter[str]]]:
        return partial(self._try, n)

    def _try(self, n: int) -> tuple[str, Counter[str]]:
        try:
            script = self._script(n)
        except worker.Lost:  # no line of refcomp has run
            return "", Counter(["crashed NumPy"])
        report, covered = self._attempt(script)
        return _symptom(report), covered

    def _script(self, n: int) -> Script:
        script: Script = worker.call(self.job, _written, f"{self.seed}/{n}")
        return script

    def _attempt(self, script: Script) -> tuple[Report, Counter[str]]:
        try:
            return worker.call(self.job, _trial, script, self.jit)  # type: ignore[no-any-return]
        except worker.Lost as lost:
            return Report((), lost.args[0], Difference(lost.args[1])), Counter()

    def findings(self, failures: Mapping[int, str]) -> Iterator[ScriptFinding]:
        """The first failure of each symptom is shrunk."""
        for symptom in dict.fromkeys(failures[n] for n in sorted(failures)):
            numbers = tuple(n for n in sorted(failures) if failures[n] == symptom)
            script = self._shrunk(self._script(numbers[0]), symptom)
            yield ScriptFinding(self._attempt(script)[0], script, numbers)

    def _shrunk(self, script: Script, symptom: str) -> Script:
        tried, most = {script}, 8 if symptom in ("crash", "hang") else MOST_TRIES

        def still_fails(candidate: Script) -> bool:
            if candidate in tried or len(tried) > most:
                return False
            try:
                if not worker.call(self.job, _is_valid, candidate):
                    return False
            except worker.Lost:
                return False
            tried.add(candidate)
            return _symptom(self._attempt(candidate)[0]) == symptom

        while found := next(filter(still_fails, simpler(script)), None):
            script = found
        return script

    def save(self, finding: Any, parent: Path) -> ScriptFinding:
        name, script = f"numpy_seed_{self.seed}_program_{finding.graphs[0]}", finding.script
        setup, body = (
            "\n".join(f"        {line!r}," for line in lines)
            for lines in (script.setup, script.body)
        )
        test = TEST.format(setup=setup, body=body, namespace=script.namespace, jit=self.jit)
        (folder := parent / name).mkdir(exist_ok=True)
        write_atomically(folder / "report.txt", f"{finding}\n")
        write_atomically(folder / f"test_{name}.py", test)
        return ScriptFinding(finding.report, script, finding.graphs, folder)


# These run in a worker, since some calls crash NumPy itself.


def _written(subject: Subject, seed: str) -> Script:
    return write_script(seed)


def _is_valid(subject: Subject, script: Script) -> bool:
    return bool(in_numpy(script))


def _trial(subject: Subject, script: Script, jit: bool) -> tuple[Report, Counter[str]]:
    return try_script(script, jit)


def _symptom(report: Report) -> str:
    """For a wrong answer from tracing, the first function in the statement that gave it."""
    symptom = symptom_of(report)
    if symptom != "tracing" or report.difference is None:
        return symptom
    line = report.difference.origin.split(" = ", report.difference.origin.startswith("t"))[-1]
    called = CALLED.match(line) or CALLED.match(line[1:])
    return f"tracing: {called[1] if called else 'an operator or an index'}"
