"""A campaign: try many graphs, then shrink one failure for each cause.

Graph `n` depends only on the seed and on `n`, and verdicts are taken in order. So it does not
matter which process or machine tries a graph, and to resume a campaign needs only how far it got.
"""

from __future__ import annotations

import os
import re
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from refcomp.difftest.campaigns import worker
from refcomp.difftest.campaigns.findings import Finding, attempt, save_finding
from refcomp.difftest.campaigns.progress import Campaign, Record
from refcomp.difftest.campaigns.targets import Target, find_function, find_target
from refcomp.difftest.campaigns.trial import Subject, ops_in, own_ops
from refcomp.difftest.generating.case import Case
from refcomp.difftest.generating.generator import choose, generate
from refcomp.difftest.generating.shrinker import shrink
from refcomp.difftest.judging.blame import Report
from refcomp.difftest.judging.verdict import Difference
from refcomp.disk import PathLike
from refcomp.extras import require_extra
from refcomp.ir.errors import InputError, RefcompError
from refcomp.passes import Pass

SAVE_SECONDS = 1
MOST_TRIES = {"hang": 8, "crash": 40}  # to shrink one; each try that fails costs a new worker


def fuzz(
    graphs: int = 100,
    seed: int = 0,
    *,
    ops: Iterable[str] | None = None,
    dtypes: Iterable[Any] | None = None,
    passes: Pass | str | Iterable[Pass | str] = (),
    against: str | Target | None = None,
    folder: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float = 120,
    seconds: float | None = None,
    first: bool = False,
    setup: Callable[[], object] | None = None,
    progress: Callable[[Campaign], object] | None = None,
) -> Campaign:
    """Test the compiler, your own passes or another system on random graphs.

    Args:
        graphs: How many to try.
        seed: The same seed gives the same graphs and the same findings.
        ops: The ops to build them from. The default is all but updates, sorts and control flow,
            and includes your own. "all" includes those too.
        dtypes: The dtypes of their data. The default is all but float16 and bfloat16.
        passes: Test these passes. The interpreter judges them, so nothing is compiled.
        against: Test this system: "onnxruntime", "tvm", "module:function" or a function.
        folder: Where to save findings, and the progress from which a campaign resumes.
        workers: Local processes. The default is one for each core, up to eight.
        scheduler: The address of a Dask scheduler, whose workers then try the graphs.
        timeout: The seconds after which one graph counts as a hang.
        seconds: Stop trying new graphs after this long. The same call then resumes.
        first: Stop at the first failure.
        setup: Called in each worker as it starts.
        progress: Called with the campaign after each graph and each finding.
    """
    for name, number, least in (("graphs", graphs, 1), ("seed", seed, 0), ("workers", workers, 1)):
        if (type(number) is not int or number < least) and (name, number) != ("workers", None):
            raise InputError(f"{name} must be a whole number from {least} up, not {number!r}")
    if not 0 < timeout < 1e9:
        raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}")
    functions = [find_function(f) if isinstance(f, str) else f for f in _listed(passes)]
    if strays := [f for f in functions if not callable(f)]:
        raise InputError(f"a pass is a function from a graph to a graph, not {strays[0]!r}")
    if functions and against:
        raise InputError("a campaign tests either passes or another system, not both")
    subject = Subject(functions, find_target(against) if against else None, own_ops(), setup)
    names, types = choose(_listed(ops), _listed(dtypes))
    recipe = seed, names, [dtype.name for dtype in types]
    job = worker.Job(uuid.uuid4().hex, worker.pack(subject), timeout)
    record = Record(folder, recipe, subject)
    campaign, tell = record.resume(seed, graphs), progress or (lambda campaign: None)
    started, finished = time.monotonic(), False
    try:
        with _executor(job, workers, scheduler) as (submit, ahead):
            pending: deque[Any] = deque()
            while campaign.graphs < graphs and not (first and campaign.failures):
                for n in range(
                    campaign.graphs + len(pending), min(campaign.graphs + ahead, graphs)
                ):
                    pending.append(submit(_try, job, recipe, n))
                symptom, covered = pending.popleft().result()
                campaign.failures.update({campaign.graphs: symptom} if symptom else {})
                campaign.coverage.update(covered)
                campaign.graphs += 1
                record.save(campaign, every=SAVE_SECONDS)
                tell(campaign)
                if seconds is not None and time.monotonic() - started > seconds:
                    break
        record.save(campaign)
        for finding in _findings(job, recipe, campaign.failures):
            if record.folder:
                finding = save_finding(finding, subject, record.folder, seed, timeout)
            campaign.findings.append(finding)
            tell(campaign)
        finished = campaign.graphs == graphs or (first and not campaign.ok)
    finally:
        worker.dismiss(job.name)
        record.save(campaign, finished=finished)
    return campaign


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or callable(given) else list(given or ())


def _case(subject: Subject | None, recipe: Any, n: int) -> Case:
    seed, ops, dtypes = recipe
    return generate(f"{seed}/{n}", ops, dtypes)


def _try(job: worker.Job, recipe: Any, n: int) -> tuple[str, Counter[str]]:
    try:
        case = worker.call(replace(job, timeout=worker.START_SECONDS), _case, recipe, n)
    except worker.Lost as lost:
        raise RefcompError(f"graph {n} could not be made: {lost.args[1]}") from None
    report, covered = attempt(job, case, False)
    return _symptom(report), covered


def _symptom(report: Report) -> str:
    """What must stay the same while a case shrinks: the stage, and any exception's place."""
    raised = re.match(r"\w+ at \S+:\d+", report.difference.problem if report.difference else "")
    return f"{report.stage}: {raised[0]}" if raised else report.stage or ""


def _findings(job: worker.Job, recipe: Any, failures: dict[int, str]) -> Iterator[Finding]:
    """A failure joins a finding that has its symptom, and whose few ops it contains."""
    left = {n: _case(None, recipe, n) for n in sorted(failures)}
    while left:
        n = next(iter(left))
        symptom, case = failures[n], left.pop(n)

        def fails(case: Case, symptom: str = symptom) -> bool:
            return _symptom(attempt(job, case, False)[0]) == symptom

        small = shrink(case, fails, MOST_TRIES.get(symptom, 200))
        report = attempt(job, small, True)[0]
        if report.ok:
            note = Difference("it failed once, and not when it was tried again")
            report = Report((), symptom.partition(":")[0], note, small.inputs)
        needs = ops_in(small.graph)
        alike = [m for m in left if failures[m] == symptom and needs <= ops_in(left[m].graph)]
        left = {m: other for m, other in left.items() if m not in alike}
        yield Finding(report, small, (n, *alike))


@contextmanager
def _executor(
    job: worker.Job, workers: int | None, scheduler: str | None
) -> Iterator[tuple[Any, int]]:
    """A function that submits a task, and how many tasks to keep in flight."""
    if scheduler is None:
        count = workers or min(os.cpu_count() or 1, 8)
        pool = ThreadPoolExecutor(count)  # each thread only waits for a process
        try:
            yield pool.submit, 16 * count
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            worker.dismiss(job.name)
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        return
    distributed = require_extra("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        try:  # Dask gives a lost worker's tasks to the others
            yield partial(client.submit, retries=3), max(256, 4 * sum(client.nthreads().values()))
        finally:
            with suppress(Exception):
                client.run(worker.dismiss, job.name, on_error="ignore")
