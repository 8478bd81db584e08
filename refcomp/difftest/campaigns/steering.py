"""Steering: finding the few graphs that a user's pass changes, before any is judged.

This is coverage-guided fuzzing, as in AFL. The op names and numbers in the pass's own code are its
*dictionary*. The pass is run under a tracer, and graphs that reach its rarely reached instructions
are mutated most. So a rule with three conditions is met one condition at a time.

The search meets far more changed graphs than a campaign will judge. So it takes a quick look at
each, and those whose results seem to have changed too are judged first.
"""

from __future__ import annotations

import functools
import random
import sys
import types
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from refcomp.difftest.campaigns import worker
from refcomp.difftest.campaigns.trial import Subject
from refcomp.difftest.generating.case import Case
from refcomp.difftest.generating.genome import Alphabet, Genome, build, mutated, random_genome
from refcomp.difftest.judging.bounds import identical
from refcomp.difftest.judging.trials import MOST_TRIPS, make_trials
from refcomp.difftest.judging.trips import Walk
from refcomp.interpreter import run
from refcomp.ir import Graph
from refcomp.ir.bodies import enters_bodies

BATCH, BATCHES_IN_A_ROUND = 32, 8
MOST_TRIES = 25_000
PATIENCE = 8000  # tries since anything new was seen
ENOUGH_CHANGED = 2000  # graphs, or else so many that seem wrong:
ENOUGH_SUSPECTS = 100
SEEMS_SAME, SEEMS_ROUNDED, SEEMS_WRONG = range(3)


class Probe(NamedTuple):
    """What the passes did with one graph."""

    changed: bool
    path: frozenset[int]
    """The instructions of their own code that ran."""
    kind: str = ""
    """The dtype and the rank of its first input."""
    suspicion: int = SEEMS_SAME


@dataclass(frozen=True)
class Found:
    alphabet: Alphabet
    genomes: Sequence[Genome] = ()
    """Of changed graphs, in the order in which to judge them."""
    tries: int = 0
    is_fatal: bool = False
    """Whether its one genome killed a worker. Its mutants would only do so again."""

    def genome(self, seed: int, n: int) -> Genome | None:
        """That of graph `n`: one that was found, and after those, mutants of them."""
        if n < len(self.genomes):
            return self.genomes[n]
        if self.is_fatal or not self.genomes:
            return None
        rng = random.Random(f"{seed}/{n}")
        return mutated(self.genomes[n % len(self.genomes)], self.alphabet, rng)


def search(
    job: worker.Job, subject: Subject, alphabet: Alphabet, seed: int, submit: Callable[..., Any]
) -> Found:
    """Graphs that the subject's passes change. They do not depend on the number of workers."""
    words = _code_of(subject.own_passes)[1]
    alphabet = replace(
        alphabet,
        likely_ops=[op for op in alphabet.ops if op in words],
        likely_numbers=sorted({x for x in words if not isinstance(x, str) and abs(x) < 1e6}),
    )
    rng, reaching = random.Random(seed), defaultdict[Any, list[Genome]](list)
    changed: dict[Genome, Probe] = {}
    tries = last_news = 0
    while tries < min(MOST_TRIES, last_news + PATIENCE) and not _is_enough(changed):
        batches = [_candidates(reaching, alphabet, rng) for _ in range(BATCHES_IN_A_ROUND)]
        pending = [submit(_probes, job, alphabet, batch) for batch in batches]
        for batch, future in zip(batches, pending, strict=True):
            for genome, probe in zip(batch, future.result(), strict=False):
                tries += 1
                if probe is None:
                    for other in pending:
                        other.cancel()
                    return Found(alphabet, [genome], tries, is_fatal=True)
                for feature in [*sorted(probe.path), *[probe.kind] * probe.changed]:
                    last_news = last_news if feature in reaching else tries
                    reaching[feature].append(genome)
                changed.update({genome: probe} if probe.changed else {})
    return Found(alphabet, _in_order(changed), tries)


def _is_enough(changed: Mapping[Genome, Probe]) -> bool:
    suspects = sum(probe.suspicion == SEEMS_WRONG for probe in changed.values())
    return len(changed) >= ENOUGH_CHANGED or suspects >= ENOUGH_SUSPECTS


def _candidates(
    reaching: Mapping[Any, Sequence[Genome]], alphabet: Alphabet, rng: random.Random
) -> list[Genome]:
    """Some new genomes, and mutants of those that reached what few others have."""
    groups, count = list(reaching.values()), BATCH * 3 // 4 if reaching else 0
    chosen = rng.choices(groups, [len(group) ** -2.0 for group in groups], k=count) if count else []
    mutants = [mutated(rng.choice(group), alphabet, rng) for group in chosen]
    return mutants + [random_genome(alphabet, rng) for _ in range(BATCH - count)]


def _in_order(changed: Mapping[Genome, Probe]) -> list[Genome]:
    """Suspects come first. Each rule has a turn, in each dtype and rank, before any has another."""
    counts = Counter(step for probe in changed.values() for step in probe.path)
    groups, keys = Counter[Any](), {}
    for genome, probe in changed.items():
        rarest = min(probe.path, key=lambda step: (counts[step], step), default=0)
        group = probe.suspicion, rarest, probe.kind
        groups[group] += 1
        keys[genome] = -probe.suspicion, groups[group], counts[rarest]
    return sorted(changed, key=keys.__getitem__)


def _probes(job: worker.Job, alphabet: Alphabet, genomes: list[Genome]) -> list[Probe | None]:
    """It ends with None, at a genome that kills its worker."""
    try:
        return list(worker.call(job, _probe_each, alphabet, genomes))
    except worker.Lost:
        if len(genomes) == 1:
            return [None]
    probes: list[Probe | None] = []
    while len(probes) < len(genomes) and None not in probes:
        probes += _probes(job, alphabet, [genomes[len(probes)]])
    return probes


def _probe_each(subject: Subject, alphabet: Alphabet, genomes: list[Genome]) -> list[Probe]:
    return [probe(subject, build(genome, alphabet)) for genome in genomes]


def probe(subject: Subject, case: Case) -> Probe:
    """Run the passes. One that raises counts as having changed the graph, and seems wrong."""
    files, path, changed, graph = _code_of(subject.own_passes)[0], set(), False, case.graph
    kind = "".join(f"{value.dtype} {value.ndim}" for value in graph.inputs[:1])

    def note(frame: types.FrameType, event: str, _: object) -> Any:
        if frame.f_code.co_filename not in files:
            return None
        frame.f_trace_opcodes = True
        path.add(frame.f_code.co_firstlineno << 20 | max(frame.f_lasti, 0))
        return note

    before = sys.gettrace()
    try:
        for function in subject.passes:
            sys.settrace(note)
            result = enters_bodies(function)(graph)
            sys.settrace(before)
            is_same = _is_same(graph, result)
            changed, graph = changed or (function in subject.own_passes and not is_same), result
        suspicion = _suspicion(case, graph) if changed else SEEMS_SAME
    except Exception:
        changed, suspicion = True, SEEMS_WRONG
    finally:
        sys.settrace(before)
    return Probe(changed, frozenset(path), kind, suspicion)


def _suspicion(case: Case, after: Graph) -> int:
    """A guess, from the results alone. The judge knows better what rounding allows."""
    worst = SEEMS_SAME
    for inputs in make_trials(case.graph, list(case.inputs)):
        results = run(after, inputs, Walk(most_trips=MOST_TRIPS))
        for a, b in zip(run(case.graph, inputs), results, strict=True):
            if not identical(a, b):
                worst = SEEMS_ROUNDED
                if not np.allclose(a.astype(float), b.astype(float), 1e-3, 0, equal_nan=True):
                    return SEEMS_WRONG
    return worst


def _is_same(a: Graph, b: Graph) -> bool:
    return (a.nodes, a.outputs) == (b.nodes, b.outputs) or a == b  # the first test is the quicker


def _code_of(passes: Sequence[Any]) -> tuple[set[str], list[str | float]]:
    """The files of these functions, and the strings and numbers in them and in their helpers."""
    files, words, seen, pending = set[str](), list[str | float](), set(), list(passes)
    while pending:
        thing = pending.pop()
        if id(thing) in seen:
            continue
        seen.add(id(thing))
        if type(thing) in (str, int, float):
            words.append(thing)
        elif isinstance(thing, tuple | list | set | frozenset | dict):
            pending += [*thing, *(thing.values() if isinstance(thing, dict) else ())][:1000]
        elif isinstance(thing, functools.partial):
            pending += [thing.func, *thing.args, *thing.keywords.values()]
        elif isinstance(thing, types.MethodType):
            pending.append(thing.__func__)
        elif isinstance(thing, types.FunctionType) and (thing in passes or not _is_library(thing)):
            files.add(thing.__code__.co_filename)
            pending += _held_by(thing)
        elif callable(thing) and thing in passes:
            pending += [type(thing).__call__, *getattr(thing, "__dict__", {}).values()]
    return files, words


def _is_library(function: types.FunctionType) -> bool:
    package = (function.__module__ or "").partition(".")[0]
    return package in ("refcomp", "numpy") or package in sys.stdlib_module_names


def _held_by(function: types.FunctionType) -> list[Any]:
    """Its constants, the globals that it names, its defaults and what it closes over."""
    held, codes = list(function.__defaults__ or ()), [function.__code__]
    for code in codes:
        codes += [x for x in code.co_consts if isinstance(x, types.CodeType)]
        held += [*code.co_consts, *map(function.__globals__.get, code.co_names)]
    return held + [cell.cell_contents for cell in function.__closure__ or ()]
