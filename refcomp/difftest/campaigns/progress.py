"""How far a campaign has got: in memory, and on disk so that it can resume."""

from __future__ import annotations

import hashlib
import inspect
import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from refcomp.difftest.campaigns.findings import VERSION
from refcomp.difftest.campaigns.trial import Subject
from refcomp.disk import PathLike, read_text, write_atomically
from refcomp.ir.errors import InputError, RefcompError
from refcomp.ir.integers import ceil_div

ENOUGH_CHANGED = 20  # graphs, or in a shorter campaign a fifth of them


@dataclass(repr=False)
class Campaign:
    """How a campaign went, or is going."""

    seed: int
    graphs: int = 0
    """How many have been tried."""
    failures: dict[int, str] = field(default_factory=dict)
    """From a failing graph's number to its symptom."""
    coverage: Counter[str] = field(default_factory=Counter)
    """How many graphs had each op, dtype, setting, schedule step and feature of a plan."""
    findings: list[Any] = field(default_factory=list)
    """Each is a `Finding`, or for NumPy programs a `ScriptFinding`."""
    resumed: int = 0
    """How many graphs an earlier, interrupted run had tried."""
    searched: int = 0
    """How many graphs were made in the search for those that a user's passes change."""
    is_aimed: bool = False
    """Whether a user's passes are under test."""
    unit: str = "graphs"

    def add(self, symptom: str, covered: Counter[str]) -> None:
        """Count the next graph."""
        if symptom:
            self.failures[self.graphs] = symptom
        self.coverage.update(covered)
        self.graphs += 1

    @property
    def ok(self) -> bool:
        return not self.failures and not self.is_inconclusive

    @property
    def is_inconclusive(self) -> bool:
        """Whether nothing failed, but the passes changed too few graphs for that to say much."""
        enough = min(ENOUGH_CHANGED, ceil_div(self.graphs, 5))
        return self.is_aimed and not self.failures and self.changed < enough

    @property
    def changed(self) -> int:
        """How many graphs the passes under test changed. The others tested nothing."""
        return self.coverage["changed"]

    @property
    def refused(self) -> int:
        """How many graphs the target refused, or how many programs the tracer did."""
        return self.coverage["refused"]

    def covered(self, sort: str) -> dict[str, int]:
        """The counts of one sort: op, dtype, setting, feature, step, strategy, plan or function."""
        parts = [(key.partition(" "), n) for key, n in sorted(self.coverage.items())]
        return {name: n for (first, _, name), n in parts if first == sort}

    def __str__(self) -> str:
        counts, failed = self.coverage, len(self.failures)
        lines = [
            f"{self.unit}: {self.graphs:,} from seed {self.seed}; failed: {failed:,}; "
            f"findings: {len(self.findings)}",
            *(self._of_graphs() if self.unit == "graphs" else self._of_programs()),
        ]
        if counts["kernels not run"]:
            unrun = f"{counts['kernels not run']:,} of {counts['kernels']:,} kernels"
            lines.append(f"{unrun} were too large for the evaluator to run")
        for n, finding in enumerate(self.findings, 1):
            lines += [f"\nfinding {n}, in {len(finding.graphs):,} of the {self.unit}: {finding}"]
        return "\n".join(lines)

    def _of_programs(self) -> Iterator[str]:
        yield (
            f"covered: {self.coverage['statements']:,} statements and "
            f"{len(self.covered('function'))} functions; refused: {self.refused:,} programs"
        )

    def _of_graphs(self) -> Iterator[str]:
        counts = self.coverage
        yield (
            f"covered: {len(self.covered('op'))} ops, {len(self.covered('dtype'))} dtypes; "
            f"{counts['finite results']:,} of {counts['results']:,} results were 90% finite"
        )
        if self.is_aimed:
            yield f"the pass changed {self.changed:,} of {self.graphs:,} graphs."
        if self.is_inconclusive:
            yield (
                f"{'Too little' if self.changed else 'Nothing'} was tested, after a search of "
                f"{self.searched:,} graphs. Name the ops, dtypes or features that the pass looks "
                "for, or give rc.check a graph that it changes."
            )
        if self.refused or counts["not exported"]:
            unexported = counts["not exported"]
            yield f"refused by the target: {self.refused:,}; not exported: {unexported:,}"

    __repr__ = __str__


class Record:
    """A campaign's progress on disk. It resumes only if the code under test has not been edited."""

    def __init__(self, folder: PathLike | None, recipe: Any, subject: Subject) -> None:
        self.folder, self.saved = None if folder is None else Path(folder), 0.0
        tested = [
            *subject.passes,
            subject.against,
            subject.setup,
            *(op.formula for op in subject.ops),
        ]
        key = repr([recipe, [_source(function) for function in tested if function]])
        self.name = f"campaign-{hashlib.sha256(key.encode()).hexdigest()[:12]}.json"
        try:
            if self.folder:
                self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder}: cannot make this folder: {error.strerror}") from None

    def resume(self, seed: int, graphs: int) -> Campaign:
        with suppress(RefcompError, ValueError, KeyError, TypeError, AttributeError):  # start anew
            state = json.loads(read_text(self.folder / self.name)) if self.folder else {}
            if state["version"] == VERSION and not state["finished"] and state["graphs"] <= graphs:
                failures = {int(n): symptom for n, symptom in state["failures"].items()}
                done = int(state["graphs"])
                return Campaign(seed, done, failures, Counter(state["coverage"]), resumed=done)
        return Campaign(seed)

    def save(self, campaign: Campaign, every: float = 0, finished: bool = False) -> None:
        if self.folder and time.monotonic() - self.saved >= every:
            state = {
                key: getattr(campaign, key) for key in ("seed", "graphs", "failures", "coverage")
            }
            text = json.dumps({"version": VERSION, "finished": finished, **state})
            write_atomically(self.folder / self.name, text + "\n")
            self.saved = time.monotonic()


def _source(function: Any) -> str:
    """Its whole file, or else its bytecode."""
    name, code = getattr(function, "__qualname__", ""), getattr(function, "__code__", None)
    if code is None:
        return re.sub(r" at 0x\w+", "", repr(function))
    with suppress(OSError):
        return name + Path(code.co_filename).read_text(errors="replace")
    return repr([name, code.co_code, [x for x in code.co_consts if not inspect.iscode(x)]])
