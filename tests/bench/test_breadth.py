"""`refcomp bench --everyday` and `--models`. Nothing here asserts a speed."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import refcomp as rc
from refcomp.bench import breadth, suite
from refcomp.bench.breadth_tables import everyday_table, models_table
from refcomp.bench.contenders import PREPARE
from refcomp.bench.everyday import PIECES
from refcomp.bench.zoo.catalogue import DECODE_STEP, Model
from refcomp.extras import how_to_install


def shrunk(name):
    piece = PIECES[name]
    return replace(piece, typical={size: min(n, 40) for size, n in piece.typical.items()})


@pytest.mark.parametrize("name", PIECES)
def test_a_piece_means_the_same_to_numpy_and_to_refcomp(name):
    piece = shrunk(name)
    inputs = piece.inputs(seed=1)
    if name == "cross_entropy":
        inputs[1] %= inputs[0].shape[1]
    graph = rc.trace(piece.built_in or functools.partial(piece.function, rc.numpy), *inputs)
    found, expected = rc.interpret(graph, *inputs), piece.function(np, *inputs)
    assert suite.relative_error([np.asarray(found)], [np.asarray(expected)]) < 1e-5


def test_one_process_for_each_runtime_serves_every_piece():
    names = ["most_likely_token", "rotary_embedding"]
    rows = list(breadth.measure_everyday(names, 3, ["numpy"], threads=1, rounds=2))
    assert [(row["piece"], row["peer"]) for row in rows] == [(name, "numpy") for name in names]
    assert rows[1]["types"][0].startswith("float32[12,")
    assert everyday_table(rows).headings[3:] == ["refcomp, ms", "NumPy, ms"]


@dataclass
class Answering:
    name: str
    answer: list

    def begin_loading(self, workload, file):
        pass

    def finish_loading(self):
        pass


@pytest.mark.parametrize(
    ("name", "ours", "agrees"),
    [
        ("refcomp", 100_001.0, True),
        ("refcomp", 100_050.0, False),
        ("refcomp.fast_math", 100_050.0, True),
        ("refcomp.fast_math", 100_500.0, False),
        ("refcomp", 100_001, False),
    ],
)
def test_answers_are_checked_first(name, ours, agrees):
    theirs = type(ours)(100_000)
    everyone = [Answering(name, [np.array(ours)]), Answering("jax", [np.array(theirs)])]
    if agrees:
        breadth._load(everyone, SimpleNamespace(), Path())
    else:
        with pytest.raises(suite.Disagreement, match=f"{name} and jax differ"):
            breadth._load(everyone, SimpleNamespace(), Path())


def test_the_verdict_has_the_mean_and_the_worst_case():
    def row(model, default, fast):
        peers = {"onnxruntime": [4.0] * 2, "openvino": [2.0] * 2}
        ours, faster = (suite.summary({"refcomp": [x] * 2, **peers}) for x in (default, fast))
        return {"model": model, "exporter": "legacy", **ours, "fast_math": faster}

    table = models_table([row("resnet18", 4.0, 1.0), row("minilm", 1.0, 4.0)])
    assert table.cells[0][:4] == ["ResNet-18", "legacy", "2.00", "0.50"]
    default, fast = table.verdict.split("\n")
    assert default.endswith("is 1.00, and the worst is 2.00, for ResNet-18 (legacy).")
    assert fast.endswith("for MiniLM (legacy).")


def test_openvino_is_installed_without_its_telemetry():
    assert "pip install --no-deps openvino" in how_to_install("openvino")


@pytest.mark.extras
def test_jax_keeps_float64():
    (row,) = breadth.measure_everyday(["gravity"], 0, ["jax"], threads=2, rounds=2)
    assert row["peer"] == "jax"


@pytest.mark.extras
@pytest.mark.parametrize("name", ["resnet18", "resnet50", "mobilenet_v2", "vit_base"])
def test_a_small_classifier_from_the_legacy_exporter_agrees_with_openvino(name):
    model = Model(name, small=True, legacy=True)
    found = rc.interpret(rc.load(model.onnx_file(), model.shapes), model.inputs())
    expected = PREPARE["openvino"](model, model.onnx_file(), 1, {})()
    assert suite.relative_error([found], expected) < suite.TOLERANCE


@pytest.mark.extras
def test_a_model_is_measured_from_both_exporters_with_and_without_fast_math():
    models = [replace(x, small=True) for x in breadth.from_both_exporters([DECODE_STEP])]
    rows = list(breadth.measure_models(models, breadth.MODEL_PEERS, threads=2, rounds=2))
    assert [row["exporter"] for row in rows] == ["dynamo", "legacy"]
    assert all(set(row["fast_math"]["ratios"]) == set(breadth.MODEL_PEERS) for row in rows)
    assert len(models_table(rows).headings) == len(models_table(rows).cells[0]) == 8
