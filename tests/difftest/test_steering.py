"""A campaign on a user's pass finds graphs that it changes, or says that it could not."""

import functools
import random

import numpy as np
import pytest

import refcomp as rc
from refcomp.difftest.campaigns import steering
from refcomp.difftest.generating.generator import choose
from refcomp.difftest.generating.genome import Alphabet, build, mutated, random_genome
from refcomp.interpreter import run
from tests.difftest import subjects


@pytest.mark.parametrize(
    "wrong", [subjects.drop_zero, subjects.cancel_log_and_exp, subjects.drop_two_transposes]
)
@pytest.mark.slow
def test_a_rare_pattern_is_found_with_no_hint(wrong):
    campaign = rc.fuzz(20, passes=wrong, workers=1)
    assert campaign.changed == 20
    assert [finding.stage for finding in campaign.findings] == [wrong.__name__]
    assert len(campaign.findings[0].graph.nodes) <= 2


def test_one_mistake_is_one_finding():
    campaign = rc.fuzz(passes=subjects.forget_to_return, workers=1)
    (finding,) = campaign.findings
    assert len(finding.graphs) == 100 and "a `return` may be missing" in str(finding)


def test_a_rule_that_is_wrong_for_many_ops_is_one_finding():
    campaign = rc.fuzz(30, passes=subjects.swap_any_operands, workers=1)
    assert len(campaign.failures) > 15 and len(campaign.findings) == 1


def test_genomes_and_their_mutants_are_valid_graphs():
    alphabet, rng = Alphabet(*choose(["all"], None)), random.Random(0)
    for _ in range(60):
        genome = random_genome(alphabet, rng)
        for each in (genome, mutated(genome, alphabet, rng)):
            case = build(each, alphabet)
            rc.verify(case.graph)
            assert len(run(case.graph, case.inputs)) > 0
            assert build(each, alphabet).graph == case.graph


TABLE = {"sinh": 41}


def helper(node):
    return node.op in TABLE


class Callable:
    def __call__(self, graph):
        return "cosh"


def test_the_dictionary_is_read_from_helpers_tables_closures_and_objects():
    closed_over = "tanh"

    def mine(graph, extra=None):
        return rc.rewrite(graph, lambda b, node: helper(node) and closed_over)

    files, words = steering._code_of([functools.partial(mine, extra="erf"), Callable()])
    assert files == {__file__} and {"sinh", 41, "tanh", "erf", "cosh"} <= set(words)


@pytest.mark.parametrize("depth", [1, 4])
def test_the_old_graphs_producers_get_advice(depth):
    graph = rc.trace(lambda x: functools.reduce(lambda y, _: -y, range(depth), x), np.ones(2))
    look_up = graph.producers.__getitem__ if depth == 1 else graph.producers.get

    def rule(b, node):
        inner = look_up(node.operands[0])
        return inner.operands[0] if inner else None

    with pytest.raises(rc.GraphError, match=r"Use builder\.producer\(value\)"):
        rc.rewrite(graph, rule)
