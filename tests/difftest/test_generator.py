import numpy as np
import pytest

import refcomp as rc
from refcomp.difftest import Case, generate, shrink
from refcomp.difftest.campaigns.trial import ops_in
from refcomp.difftest.generating.generator import choose
from refcomp.difftest.judging.bounds import identical
from refcomp.interpreter import run
from refcomp.ir import OPS
from refcomp.ir.bodies import all_graphs
from refcomp.ir.types import DTYPES

BUILT_IN = [name for name, op in OPS.items() if op.example]


def test_graphs_are_valid_varied_and_mostly_finite():
    cases = [generate(seed, BUILT_IN) for seed in range(1500)]
    results = []
    for case in cases:
        rc.verify(case.graph)
        results += run(case.graph, case.arrays())
    values = [value for case in cases for value in case.graph.values]
    assert {node.op for case in cases for node in case.graph.nodes} == set(BUILT_IN)
    assert {value.dtype.name for value in values} == set(DTYPES)
    assert any(not value.size for value in values) and any(not value.ndim for value in values)
    floats = [x for x in results if x.dtype.kind == "f" and x.size]
    assert np.mean([np.isfinite(x).mean() >= 0.9 for x in floats]) > 0.8
    inputs = [x for case in cases for x in case.arrays()]
    assert any(np.isnan(x).any() for x in inputs)
    assert any(x.dtype == np.int64 and (x == -(2**63)).any() for x in inputs)
    assert any(x.size > 1 and x.ndim and x.strides[0] < 0 for x in inputs)


def test_later_ops_are_drawn_only_when_asked_for():
    later = {name for name, op in OPS.items() if op.since > 1}
    assert later and later.isdisjoint(choose(None, None)[0])
    assert not any("writes" in generate(seed).settings for seed in range(50))
    cases = [generate(seed, ["all"]) for seed in range(200)]
    for case in cases:
        rc.verify(case.graph)
        run(case.graph, case.arrays())
    assert later - {"array.iota"} <= {op for case in cases for op in ops_in(case.graph)}
    assert any(case.options().get("writes") for case in cases)
    bodies = [body for case in cases for body in list(all_graphs(case.graph))[1:]]
    assert {"control.scan", "array.scatter"} <= {op for body in bodies for op in ops_in(body)}


def test_a_seed_gives_one_case():
    a, b = generate(5), generate(5)
    assert (a.graph, a.settings) == (b.graph, b.settings) and a.graph != generate(6).graph
    assert all(map(identical, a.inputs, b.arrays()))


def test_ops_and_dtypes_can_be_limited():
    graphs = [generate(seed, ["add", "matmul"], ["int8"]).graph for seed in range(40)]
    assert {node.op for graph in graphs for node in graph.nodes} == {"add", "matmul"}
    assert {value.dtype.name for graph in graphs for value in graph.values} == {"int8"}
    with pytest.raises(rc.InputError, match="none of these ops takes int8"):
        generate(0, ["exp"], ["int8"])
    with pytest.raises(rc.InputError, match="Did you mean matmul"):
        generate(0, ["matmull"])


def test_shrinking_keeps_only_what_the_failure_needs():
    def fails(case):
        rc.verify(case.graph)
        seen = []
        rc.interpret(case.graph, *case.inputs, hook=lambda n, xs: spy(n, xs, seen))
        return any(seen) and "threads" in case.settings

    def spy(node, operands, seen):
        seen.append(node.op == "tanh" and np.isnan(operands[0]).any())
        return rc.interpreter.evaluate(node, operands)

    x = np.zeros((16, 24), np.float32)
    x[11, 3] = np.nan
    graph = rc.trace(lambda x: (np.tanh(x.T * 2 + 1) @ x).sum(0), x)
    small = shrink(Case(graph, [x], {"threads": 3, "fuse": False}), fails)
    assert [node.op for node in small.graph.nodes] == ["tanh"]
    assert small.inputs[0].shape == (1, 1) and small.settings == {"threads": 3}
