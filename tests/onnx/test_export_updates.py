"""Updates, sorts, loops and branches as ONNX: valid, and with the interpreter's results."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import refcomp as rc
from refcomp.difftest import generate, judge
from refcomp.difftest.campaigns.targets import onnxruntime
from refcomp.difftest.judging.rounding import FOREIGN
from refcomp.ir import OPS
from refcomp.ir.bodies import all_graphs
from refcomp.ir.types import DTYPES
from refcomp.onnx import import_model, to_model
from refcomp.onnx.export_control import MOST_NESTED
from refcomp.ops.update import COMBINERS
from tests.codegen.test_export_loops import arrays, nested, out_of_range
from tests.onnx.test_exporter import corners, one_op

NEW = [name for name, op in OPS.items() if op.family in ("update", "sort", "control")]


def reference(model, inputs):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, inputs)


def importer(model, inputs):
    return rc.interpreter.run(import_model(model), list(inputs.values()))


ENGINES = [reference, importer, pytest.param(onnxruntime, marks=pytest.mark.extras)]


def exported(engine, graph, inputs):
    model = to_model(graph)
    onnx.checker.check_model(model, full_check=True)
    given = zip(model.graph.input, inputs, strict=True)
    return engine(model, {value.name: np.array(x, order="C") for value, x in given})


def assert_agrees(engine, graph, inputs):
    wanted = rc.interpreter.run(graph, inputs)
    for found, x in zip(exported(engine, graph, inputs), wanted, strict=True):
        np.testing.assert_array_equal(found, x, strict=True)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_scatter_with_repeated_and_negative_indices(engine, dtype):
    rng, values = np.random.default_rng(0), corners(DTYPES[dtype])
    inputs = [rng.choice(values, (3, 5, 2, 2)), rng.choice(values, (6, 2, 2))]
    inputs += [np.array([1, -1, 0, 1, 1, 0], "int8"), np.array([2, 2, 0, 1, 2, 0], "uint64")]
    attrs = {"along": (2, 0), "start": (4, 0), "step": (-3, 1)}
    for combine in [None, *(c for c in COMBINERS if values.dtype.kind in OPS[c].kinds)]:
        assert_agrees(engine, one_op("array.scatter", inputs, combine=combine, **attrs), inputs)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_sort_is_stable_and_puts_nan_last(engine, dtype):
    x = np.random.default_rng(0).choice(corners(DTYPES[dtype]), (70, 3))
    assert_agrees(engine, one_op("array.argsort", [x], axis=0), [x])


def test_random_graphs_are_valid_and_come_back():
    for seed in range(100):
        case = generate(seed, [*NEW, "add", "transpose"])
        found = exported(importer, case.graph, case.inputs)
        assert judge(case.graph, case.inputs, found, FOREIGN) is None, seed


@pytest.mark.parametrize("make", [nested, arrays])
def test_loops_come_back_as_loops(make):
    graph, inputs = make()
    assert_agrees(importer, graph, inputs)
    loops = [len(list(all_graphs(g))) for g in (graph, import_model(to_model(graph)))]
    assert loops[0] == loops[1]


@pytest.mark.extras
def test_onnxruntime_agrees_on_random_graphs():
    for seed in range(200):
        case = generate(seed, [*NEW, "add", "transpose", "tanh", "matmul"])
        found = exported(onnxruntime, case.graph, case.inputs)
        assert judge(case.graph, case.inputs, found, FOREIGN) is None, seed


@pytest.mark.extras
@pytest.mark.parametrize("make", [nested, arrays])
def test_onnxruntime_runs_both_levels_and_refuses_a_stray_index(make):
    graph, inputs = make()
    assert_agrees(onnxruntime, graph, inputs)
    assert_agrees(onnxruntime, rc.compile(graph).graph, inputs)
    with pytest.raises(Exception, match="out of data bounds"):
        exported(onnxruntime, graph, out_of_range()[make])


def test_branches_nest_as_deep_as_a_file_can_hold():
    def branches(depth):
        b = rc.Builder()
        flag = b.input("flag", (), bool)
        if depth:
            bodies = {"if_true": branches(depth - 1), "if_false": branches(0)}
            flag = b.op("control.project", b.op("control.cond", flag, flag, **bodies), index=0)
        return b.build(flag)

    data = to_model(branches(MOST_NESTED)).SerializeToString()
    onnx.checker.check_model(onnx.load_model_from_string(data))
    with pytest.raises(rc.Unsupported, match=f"nested at most {MOST_NESTED} deep"):
        to_model(branches(MOST_NESTED + 1))
