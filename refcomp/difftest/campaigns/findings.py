"""A finding is one cause of failure, with its smallest case. Saved, it is a folder with a test."""

from __future__ import annotations

import io
import json
import pickle
import re
import sys
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from refcomp.difftest.campaigns import worker
from refcomp.difftest.campaigns.standalone import standalone_script
from refcomp.difftest.campaigns.targets import BUILT_IN, find_function
from refcomp.difftest.campaigns.trial import Subject, own_ops, trial
from refcomp.difftest.generating.case import Case
from refcomp.difftest.judging.blame import Report
from refcomp.difftest.judging.verdict import Difference
from refcomp.disk import PathLike, read_bytes, read_text, write_atomically
from refcomp.files import load, save
from refcomp.ir import Graph
from refcomp.ir.errors import FormatError, RefcompError
from refcomp.ir.foreign import as_saved
from refcomp.ir.op import register
from refcomp.ops.narrow import is_narrow
from refcomp.scripts import load_script

VERSION = 1
TEST = '''"""Fails for as long as the fault that report.txt describes is there."""

from pathlib import Path

from refcomp.difftest import replay


def test_finding():
    report = replay(Path(__file__).parent)
    assert report.ok, str(report)
'''


@dataclass(frozen=True, repr=False)
class Finding:
    report: Report
    case: Case
    graphs: tuple[int, ...]
    """The numbers of the graphs that seem to fail for this cause. `case` came from the first."""
    folder: Path | None = None

    @property
    def stage(self) -> str:
        return self.report.stage or ""

    @property
    def graph(self) -> Graph:
        return self.case.graph

    def __str__(self) -> str:
        parts = [str(replace(self.report, agreed=())), str(self.graph).rstrip()]
        for value, x in zip(self.graph.inputs, self.case.inputs, strict=True):
            shown = x.astype(np.float32) if is_narrow(x.dtype) else x
            elements = np.array2string(
                shown.ravel(), separator=", ", threshold=24, floatmode="unique"
            )
            parts += [f"{value.name} holds {elements}"]
        if self.case.settings:
            parts.append(f"settings: {json.dumps(self.case.settings)}")
        if self.folder:
            parts.append(f"saved in {self.folder}")
        return "\n".join(parts)

    __repr__ = __str__


def attempt(job: worker.Job, case: Case, locate: bool) -> tuple[Report, Counter[str]]:
    """A trial in a worker."""
    try:
        return worker.call(job, trial, case, locate)  # type: ignore[no-any-return]
    except worker.Lost as lost:
        return Report((), lost.args[0], Difference(lost.args[1]), case.inputs), Counter()


def save_finding(
    finding: Finding, subject: Subject, parent: Path, seed: int, timeout: float
) -> Finding:
    name = re.sub(r"\W+", "_", f"{finding.stage} seed {seed} graph {finding.graphs[0]}", flags=re.A)
    folder, case = parent / name, finding.case
    folder.mkdir(exist_ok=True)
    save(case.graph, folder / "graph.rc")
    with suppress(RefcompError):  # a few graphs have no ONNX form
        save(case.graph, folder / "model.onnx")
    arrays: dict[str, Any] = {
        v.name: x for v, x in zip(case.graph.inputs, case.inputs, strict=True)
    }
    np.savez(data := io.BytesIO(), **arrays)
    write_atomically(folder / "inputs.npz", data.getvalue())

    def stored(thing: Any, stem: str) -> str:
        """By name if it has one, so that the test sees it being mended."""
        module, name = (
            sys.modules.get(getattr(thing, "__module__", "")),
            getattr(thing, "__name__", ""),
        )
        if module and module.__name__ != "__main__" and getattr(module, name, None) is thing:
            return f"{_script(thing) or module.__name__}:{name}"
        write_atomically(folder / f"{stem}.pickle", worker.pack(thing))
        return f"{stem}.pickle"

    used = [
        op for op in subject.ops if subject.passes or any(n.op == op.name for n in case.graph.nodes)
    ]
    document = {
        "version": VERSION,
        "settings": case.settings,
        "timeout": timeout,
        "passes": [stored(f, f"pass{n}") for n, f in enumerate(subject.passes)],
        "against": subject.against and stored(subject.against, "target"),
        "ops": [_script(op.formula) or stored(op, f"op{n}") for n, op in enumerate(used)],
    }
    write_atomically(folder / "finding.json", json.dumps(document) + "\n")
    for target in (name for name, function in BUILT_IN.items() if function is subject.against):
        write_atomically(folder / "reproduce.py", standalone_script(target, case))
    write_atomically(folder / "report.txt", f"{finding}\n")
    write_atomically(folder / f"test_{name}.py", TEST)
    return replace(finding, folder=folder)


def _script(function: Any) -> str | None:
    module = getattr(function, "__module__", "")
    return sys.modules[module].__file__ if module.startswith("refcomp_script_") else None


def replay(folder: PathLike) -> Report:
    """Try a saved finding again. This runs the code that the folder names or holds."""
    path = Path(folder)

    def restored(spec: str) -> Any:
        return (
            pickle.loads(read_bytes(path / spec))
            if spec.endswith(".pickle")
            else find_function(spec)
        )

    try:
        document = json.loads(read_text(path / "finding.json"))
        if document["version"] != VERSION:
            raise ValueError(f"its version is {document['version']}, not {VERSION}")
        settings, timeout, passes, against, ops = (
            document[key] for key in ("settings", "timeout", "passes", "against", "ops")
        )
    except (ValueError, KeyError, TypeError) as error:
        raise FormatError(f"{path / 'finding.json'}: this is not a finding: {error}") from None
    for spec in ops:
        load_script(spec) if spec.endswith(".py") else register(restored(spec))
    subject = Subject([*map(restored, passes)], against and restored(against), own_ops())
    graph = load(path / "graph.rc")
    with np.load(io.BytesIO(read_bytes(path / "inputs.npz"))) as arrays:
        case = Case(graph, [as_saved(arrays[value.name]) for value in graph.inputs], settings)
    job = worker.Job(uuid.uuid4().hex, worker.pack(subject), timeout)
    try:
        return attempt(job, case, True)[0]
    finally:
        worker.dismiss(job.name)
