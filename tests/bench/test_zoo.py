"""The zoo's command and table, and a small model of each kind. Nothing here asserts a speed."""

import subprocess
import sys

import numpy as np
import pytest

import refcomp as rc
from refcomp.bench.suite import Disagreement, relative_error
from refcomp.bench.zoo import measuring, table
from refcomp.bench.zoo.catalogue import MODELS, Model

CHECKED = {"errors": {"interpreter": 1e-6, "jit": 2e-6}, "bound": 1e-4}


@pytest.mark.extras
@pytest.mark.parametrize("name", MODELS)
def test_a_small_model_agrees_with_onnx_runtime(name):
    row = measuring.check(Model(name, small=True), threads=2)
    assert measuring.agrees(row), row
    assert row["bound"] < 0.1


@pytest.mark.extras
def test_a_measurement_fills_every_column():
    row = measuring.measure(Model("gru", small=True), threads=1)
    machine = {"cpu": "a CPU", "threads": 1, "numba": "1", "onnxruntime": "2"}
    row |= {"machine": machine, "numba_bytes": 90e6}
    assert len(table.cells(row)) + 2 == len(table.HEADINGS)
    page = table.markdown({"gru": row, "lstm": CHECKED})
    assert (page.count("GRU tagger"), page.count("LSTM tagger")) == (2, 1)
    assert page.endswith("is 90 MB.")


def test_each_output_is_judged_by_its_own_scale():
    large, small = np.array([1000.0, 0]), np.array([1.0, 0])
    assert relative_error([large + 1, small + 0.5], [large, small]) == 0.5
    error = relative_error([large, small * np.nan], [large, small])
    assert not measuring.agrees({**CHECKED, "errors": {"jit": error}})
    with pytest.raises(Disagreement):
        relative_error([small[:1]], [small])


def test_the_memory_ratio_leaves_out_numba():
    row = {"peak_bytes": {"refcomp": 700, "onnxruntime": 400}, "numba_bytes": 100}
    assert table.memory_ratio(row) == 1.5


def test_a_record_round_trips_and_another_file_is_refused(tmp_path):
    table.write(file := tmp_path / "models.json", {"gru": CHECKED})
    assert "| GRU tagger | 8×64 | 1e-06 | 2e-06 | 1e-04 |" in table.markdown(table.read(file))
    file.write_text("[]")
    with pytest.raises(rc.FormatError, match="not version 1"):
        table.read(file)


@pytest.mark.extras
def test_an_unknown_name_gets_the_list():
    command = [sys.executable, "-m", "refcomp.bench.zoo", "gpt5"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "They are: distilgpt2" in done.stderr
