"""What `refcomp tune` gains on real models, in a small budget."""

from __future__ import annotations

import statistics
import tempfile
from pathlib import Path
from typing import Any

from refcomp.bench.zoo.catalogue import Model
from refcomp.files import load
from refcomp.tuning import tune

MODELS = tuple(map(Model, ("resnet18", "mobilenet_v2", "minilm")))
BUDGET_SECONDS = 45


def measure(model: Model, threads: int, seconds: float = BUDGET_SECONDS) -> dict[str, Any]:
    """The ratio is from the tuner's final rounds, which had no part in any choice."""
    graph, inputs = load(model.onnx_file(), model.shapes), model.inputs()
    arrays = [inputs[value.name] for value in graph.inputs]
    with tempfile.TemporaryDirectory(prefix="refcomp-bench-") as folder:
        outcome = tune(graph, Path(folder, "tuning.json"), seconds, arrays, threads=threads)
    low, ratio, high = statistics.quantiles(outcome.ratios) if outcome.tuned_kernels else [1.0] * 3
    return {
        "model": model.name,
        "ratio": ratio,
        "spread": [low, high],
        "budget_seconds": seconds,
        "default_seconds": outcome.default_seconds,
        "tuned_kernels": outcome.tuned_kernels,
        "trials": [[x.seconds, x.best_seconds] for x in outcome.attempts],
    }
