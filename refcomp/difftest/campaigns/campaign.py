"""A campaign: try many graphs, then shrink one failure for each cause.

Graph `n` depends only on the seed and on `n`, and verdicts are taken in order. So it does not
matter which process or machine tries a graph, and to resume a campaign needs only how far it got.
"""

from __future__ import annotations

import math
import os
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from refcomp.difftest.campaigns import steering, worker
from refcomp.difftest.campaigns.graphs import MOST_TRIES as MOST_TRIES
from refcomp.difftest.campaigns.graphs import Graphs
from refcomp.difftest.campaigns.progress import Campaign, Record
from refcomp.difftest.campaigns.scripts import Scripts
from refcomp.difftest.campaigns.targets import Target, find_function, find_target
from refcomp.difftest.campaigns.trial import Subject, own_ops
from refcomp.difftest.generating.features import EVERY_FEATURE, known_features, widened
from refcomp.difftest.generating.generator import choose
from refcomp.difftest.generating.genome import Alphabet
from refcomp.disk import PathLike
from refcomp.extras import require_extra
from refcomp.ir.errors import InputError
from refcomp.passes import Pass

SAVE_SECONDS = 1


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
    features: Iterable[str] | None = None,
    fast: bool = False,
    numpy: bool = False,
    jit: bool = False,
) -> Campaign:
    """Test the compiler, your own passes or another system on random graphs.

    Args:
        graphs: How many to try.
        seed: The same seed gives the same graphs and the same findings.
        ops: The ops to build them from. The default includes your own. See also `features`.
        dtypes: The dtypes of their data. The default is all, but see `features`.
        passes: Test these passes, on graphs that they change. Nothing is compiled.
        against: Test this system: "onnxruntime", "openvino", "tvm", "module:function" or a
            function.
        folder: Where to save findings, and the progress from which a campaign resumes.
        workers: Local processes. The default is one for each core, up to eight.
        scheduler: The address of a Dask scheduler, whose workers then try the graphs.
        timeout: The seconds after which one graph counts as a hang.
        seconds: Stop trying new graphs after this long. The same call then resumes.
        first: Stop at the first failure.
        setup: Called in each worker as it starts.
        progress: Called with the campaign after each graph and each finding.
        features: What else graphs may have: "all", or any of updates, sorts, control, narrow,
            lengths, gradients, choices, fast_math and bad_indices. The default is all, but none
            with `ops`, `dtypes`, `passes` or `against`.
        fast: Stop before numba. The graphs are smaller, and the evaluator runs their kernels.
        numpy: Test tracing instead, on random NumPy programs, against NumPy itself.
        jit: With `numpy`, also compile each program, and check every level.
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
    narrowed = {"ops": _listed(ops), "dtypes": _listed(dtypes), "passes": functions}
    given = [name for name, x in {**narrowed, "against": against}.items() if x]
    if numpy and (unused := [*given, *["features"] * bool(features), *["fast"] * fast]):
        raise InputError(f"a campaign on NumPy programs takes no {unused[0]}")
    if jit and not numpy:
        raise InputError(
            "jit goes with numpy: a campaign on graphs compiles them unless it is fast"
        )
    if fast and (functions or against):
        raise InputError("fast is for the whole compiler: with passes or against, numba never runs")
    target = find_target(against) if against else None
    subject = Subject(functions, target, own_ops(), setup, fast)
    names, types = choose(narrowed["ops"], narrowed["dtypes"])
    asked = _listed(features) if features is not None else [] if given else [EVERY_FEATURE]
    drawn, steers = known_features(asked), bool(subject.own_passes)
    recipe = seed, names, [dtype.name for dtype in types]
    record = Record(folder, (*recipe, drawn, steers, fast, numpy, jit), subject)
    campaign = record.resume(seed, graphs)
    if not campaign.resumed and features is None and not (fast or numpy):
        plain = Record(folder, recipe, subject)  # as the first release ran it, on plain graphs
        if (earlier := plain.resume(seed, graphs)).resumed:
            record, campaign, drawn, steers = plain, earlier, [], False
    campaign.unit, campaign.is_aimed = "programs" if numpy else "graphs", bool(subject.own_passes)
    job = worker.Job(uuid.uuid4().hex, worker.pack(subject), timeout)
    trials = Scripts(job, seed, jit) if numpy else Graphs(subject, job, *recipe, drawn)
    tell, finished = progress or (lambda campaign: None), False
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    try:
        with _executor(job, workers, scheduler) as (submit, ahead):
            if steers and isinstance(trials, Graphs):
                alphabet = Alphabet(*widened(names, types, drawn))
                found = steering.search(job, subject, alphabet, seed, submit)
                trials, campaign.searched = replace(trials, found=found), found.tries
            pending: deque[Any] = deque()
            while campaign.graphs < graphs and not (first and campaign.failures):
                last = min(campaign.graphs + ahead, graphs)
                pending += map(
                    submit, map(trials.task, range(campaign.graphs + len(pending), last))
                )
                campaign.add(*pending.popleft().result())
                record.save(campaign, every=SAVE_SECONDS)
                tell(campaign)
                if time.monotonic() > deadline:
                    break
        record.save(campaign)
        for finding in trials.findings(campaign.failures):
            folder = record.folder
            campaign.findings.append(trials.save(finding, folder) if folder else finding)
            tell(campaign)
        finished = campaign.graphs == graphs or (first and bool(campaign.failures))
    finally:
        worker.dismiss(job.name)
        record.save(campaign, finished=finished)
    return campaign


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or callable(given) else list(given or ())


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
            yield (
                partial(client.submit, retries=3, pure=False),
                max(256, 4 * sum(client.nthreads().values())),
            )
        finally:
            with suppress(Exception):
                client.run(worker.dismiss, job.name, on_error="ignore")
