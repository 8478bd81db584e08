"""The benchmark's machinery. Nothing here asserts a speed."""

import xml.etree.ElementTree as ElementTree

import pytest

import refcomp as rc
from refcomp.bench import suite
from refcomp.bench.workloads import FORMULAS, STANDARD_SIZES, Workload
from refcomp.report.bench_chart import bench_chart
from tests.support import assert_close, run_python


@pytest.mark.parametrize("name", FORMULAS)
def test_the_onnx_and_numpy_forms_of_a_workload_agree(name, tmp_path):
    workload = Workload(name, (2, 3, 5, 7)[: len(STANDARD_SIZES[name])])
    inputs = workload.inputs()
    expected = workload.formula.numpy(*inputs.values(), *workload.weights().values())
    assert_close(rc.interpret(rc.load(workload.onnx_file(tmp_path)), inputs), expected)


def test_drawn_sizes_depend_only_on_the_seed():
    assert Workload.drawn("matmul", 1) == Workload.drawn("matmul", 1) != Workload.drawn("matmul", 2)
    assert all(size % 2 for size in Workload.drawn("matmul", 1).sizes)


def test_a_measurement_gives_a_row_and_a_chart():
    row = suite.measure(Workload("chain", (3, 5)), ["numpy"], threads=1, rounds=2)
    assert set(row["seconds"]) == {"refcomp", "numpy"}
    assert (row["peer"], row["operations"], row["bytes"]) == ("numpy", 11 * 15, 3 * 60)
    chart = ElementTree.fromstring(bench_chart([row], "a <b> & c"))
    assert "a <b> & c" in "".join(chart.itertext())


def test_the_ratio_is_against_the_fastest_peer():
    found = suite._ratios({"refcomp": [2, 4, 2], "numpy": [8, 16, 8], "torch": [1, 2, 1]})
    assert (found["peer"], found["ratio"], found["ratios"]["numpy"]) == ("torch", 2, 0.25)


@pytest.mark.slow
def test_a_contender_does_not_load_the_callers_script(tmp_path):
    script = """
        from refcomp.bench import suite, workloads

        print("loaded")
        suite.measure(workloads.Workload("gelu", (1, 8)), ["numpy"], threads=1, rounds=2)
    """
    assert run_python(tmp_path, script) == "loaded"
