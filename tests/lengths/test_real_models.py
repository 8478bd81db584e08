"""Models that other tools exported: one compile agrees with ONNX Runtime at several lengths."""

import numpy as np
import onnx
import pytest

import refcomp as rc
from refcomp.backend import Backend
from refcomp.bench import lengths
from refcomp.bench.contenders import as_arrays
from refcomp.bench.suite import TOLERANCE, relative_error
from refcomp.bench.zoo.catalogue import DECODE_STEP, Model
from refcomp.examples import pretrained
from tests.lengths.test_backend_lengths import built  # noqa: F401


def assert_agrees(run, file, calls):
    import onnxruntime

    session = onnxruntime.InferenceSession(file)
    for inputs in calls:
        assert relative_error(as_arrays(run(inputs)), session.run(None, inputs)) <= TOLERANCE


def sentences(batch, tokens):
    ids = np.random.default_rng(tokens).integers(1000, 30000, (batch, tokens))
    mask = np.arange(tokens) < 0.75 * tokens
    return {"input_ids": ids, "attention_mask": ids * 0 + mask, "token_type_ids": ids % 2}


def decode_step(past, layers, heads, width):
    rng = np.random.default_rng(past)
    cache = {
        f"past_{part}_{layer}": rng.standard_normal((1, heads, past, width), np.float32)
        for layer in range(layers)
        for part in ("key", "value")
    }
    return {"input_ids": np.array([[7]]), "attention_mask": np.ones((1, past + 1), "i8"), **cache}


@pytest.mark.extras
def test_minilm():
    file = pretrained.minilm_path()
    program = rc.compile(rc.load(file, {"input_ids": (1, rc.Dim("tokens", max=512))}))
    assert_agrees(program, file, [sentences(1, n) for n in (100, 3, 512, 1, 33)])


@pytest.mark.extras
def test_minilm_through_the_backend(built):  # noqa: F811
    prepared = Backend.prepare(onnx.load(file := pretrained.minilm_path()))
    assert_agrees(prepared.run, file, [sentences(*x) for x in [(2, 9), (1, 70), (5, 5), (3, 1)]])
    assert len(built) == 1


@pytest.mark.extras
def test_the_decode_step_of_distilgpt2():
    job = lengths.JOBS["decoding"]
    program = rc.compile(rc.load(file := job.model.onnx_file(), job.shapes))
    assert_agrees(program, file, [decode_step(n, 6, 12, 64) for n in (17, 0, 1023, 1, 200)])


@pytest.mark.extras
def test_a_small_decode_step_through_the_backend(built):  # noqa: F811
    prepared = Backend.prepare(onnx.load(file := Model(DECODE_STEP, small=True).onnx_file()))
    assert_agrees(prepared.run, file, [decode_step(n, 1, 4, 8) for n in range(2, 40)])
    assert len(built) == 1


@pytest.mark.extras
def test_resnet18():
    file, rng = pretrained.resnet18_path(), np.random.default_rng(0)
    program = rc.compile(rc.load(file, {"image": (rc.Dim("batch", max=8), 3, 224, 224)}))
    images = [rng.standard_normal((n, 3, 224, 224), np.float32) for n in (3, 1, 8)]
    assert_agrees(program, file, [{"image": image} for image in images])


def test_the_benchmark_compares_each_length():
    row = lengths.against_static("column_mean", threads=1, lengths=[33])
    assert [x["length"] for x in row["lengths"]] == [33]
    assert row["lengths"][0].keys() == {"length", "seconds", "static_seconds"}
