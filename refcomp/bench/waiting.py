"""The wait for a model's first answer, beside an earlier release's. It needs a clone, for that."""

from __future__ import annotations

import compileall
import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from refcomp.bench.zoo.catalogue import TIMED, Model
from refcomp.ir.errors import RefcompError

RELEASE = "6e5de29"
CLONE = Path(__file__).parents[2]
MODELS = tuple(Model(name, legacy=True) for name in TIMED)  # the exporter that the release reads
CACHED_RUNS = 3
FIRST_ANSWER = """
import sys, time, numba, numpy, onnx, refcomp as rc
inputs = dict(numpy.load(sys.argv[2]))
started = time.perf_counter()
graph = rc.load(sys.argv[1], {name: x.shape for name, x in inputs.items()})
rc.compile(graph)(*(inputs[value.name] for value in graph.inputs))
print(time.perf_counter() - started)
"""


def measure(models: Iterable[Model] = MODELS, release: str = RELEASE) -> Iterator[dict[str, Any]]:
    """A row for each model. Each tree starts with an empty cache, and the two take turns."""
    with tempfile.TemporaryDirectory(prefix="refcomp-bench-") as scratch:
        folder = Path(scratch)
        trees = {"release": _checked_out(release, folder / "release"), "refcomp": CLONE}
        for tree in trees.values():  # as an install does
            compileall.compile_dir(tree / "refcomp", quiet=2)
        for model in models:
            np.savez(folder / "inputs.npz", allow_pickle=False, **model.inputs())
            seconds: dict[str, list[float]] = {name: [] for name in trees}
            for _ in range(1 + CACHED_RUNS):
                for name, tree in trees.items():
                    cache = folder / f"{name}-{model}"
                    seconds[name].append(_first_answer(tree, model.onnx_file(), folder, cache))
            yield {
                "model": model.name,
                "cold": {name: runs[0] for name, runs in seconds.items()},
                "cached": {name: statistics.median(runs[1:]) for name, runs in seconds.items()},
            }


def _checked_out(commit: str, folder: Path) -> Path:
    done = subprocess.run(["git", "archive", commit, "refcomp"], cwd=CLONE, capture_output=True)
    if done.returncode:
        raise RefcompError(f"this needs a clone with commit {commit}: {done.stderr.decode()}")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder


def _first_answer(tree: Path, file: Path, folder: Path, cache: Path) -> float:
    env = {**os.environ, "PYTHONPATH": str(tree), "REFCOMP_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", FIRST_ANSWER, str(file), "inputs.npz"]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RefcompError(f"{file.name} fails under {tree}:\n{done.stderr}")
    return float(done.stdout)
