"""A default schedule's choices are data: each has a reason, and any can be given instead."""

import pickle

import numpy as np
import pytest

import refcomp as rc
from refcomp.loops import Heuristics, Target, default_schedule, lower
from tests.support import assert_close, normal

TARGET = Target(lanes=4, registers=16, threads=2)
A, B = normal(19, 11), normal(11, 21)


def scheduled(fn, *inputs, **options):
    return default_schedule(lower(rc.trace(fn, *inputs)), TARGET, **options)


def chosen(nest):
    return {f"{choice.stage}.{choice.name}": choice.value for choice in nest.choices}


@pytest.mark.parametrize(
    ("given", "step"),
    [
        ({"tile": (2, 4)}, 'split("i", 2)'),
        ({"out.tiles_per_block": 2}, 'split("i_outer", 2)'),
        ({"terms_per_block": 4}, 'split("k", 4)'),
        ({"packing": "whole"}, 'pack("b")'),
        ({"packing": "whole", "prefetch": True}, 'prefetch("b_packed", "i_outer")'),
        ({"parallel": True}, 'parallel("piece")'),
        ({"peel": False, "tile": (4, 8)}, 'split("j", 8, peel=False)'),
    ],
)
def test_a_given_choice_is_applied_and_the_answer_stays(given, step):
    nest = scheduled(lambda a, b: a @ b, A, B, choices=given)
    assert step in nest.steps
    assert step not in scheduled(lambda a, b: a @ b, A, B).steps
    assert any(choice.reason.startswith("it was given") for choice in nest.choices)
    assert_close(nest.evaluate(A, B), A @ B)
    assert_close(rc.compile(nest)(A, B), A @ B)


def test_a_choice_that_cannot_work_for_a_stage_leaves_it_alone():
    nest = scheduled(rc.nn.softmax, A, choices={"strategy": "squares", "parallel": True})
    assert chosen(nest)["out.strategy"] == "rows"
    assert [choice.value for choice in nest.choices if choice.name == "parallel"] == [
        True,
        *[False] * 3,
    ]
    assert_close(nest.evaluate(A), rc.nn.softmax(A))


def test_producers_can_be_left_whole():
    nest = scheduled(rc.nn.softmax, A, choices={"place": None})
    assert all(stage.inside is None for stage in nest.stages)


def test_heuristics_are_an_argument():
    eager = Heuristics(least_parallel_work=0)
    assert chosen(scheduled(np.exp, A, heuristics=eager))["out.parallel"]
    assert not chosen(scheduled(np.exp, A))["out.parallel"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"tiles": 3}, "no choice 'tiles'"),
        ({"terms_per_block": 1}, "from 2 up"),
        ({"tile": 4}, "rows"),
    ],
)
def test_bad_choices(given, message):
    with pytest.raises(rc.ScheduleError, match=message):
        scheduled(np.matmul, A, B, choices=given)


def test_steps_are_data_that_can_be_replayed():
    plain = lower(rc.trace(lambda a, b: a @ b, A, B))
    nest, again = default_schedule(plain, TARGET), plain
    for step in pickle.loads(pickle.dumps(nest.steps)):
        again = step.apply(again)
    assert (str(again), again.steps) == (str(nest), nest.steps)


def test_explain_gives_a_reason_for_each_choice():
    text = rc.compile(rc.trace(lambda a, b: a @ b, A, B), target=TARGET).explain()
    for name in ("tile", "tiles_per_block", "terms_per_block", "packing", "parallel"):
        (line,) = [line for line in text.splitlines() if f"chose    out.{name} = " in line]
        assert len(line.partition(": ")[2].split()) > 3
