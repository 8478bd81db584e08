import numpy as np
import pytest

import refcomp as rc
from refcomp import nn
from refcomp.loops import Conflict, lower


def nest_of(function, *shapes, dtype="float32"):
    return lower(rc.trace(function, *(np.zeros(shape, dtype) for shape in shapes)))


def matmul():
    return nest_of(lambda a, b: a @ b, (5, 7), (7, 3))


def test_a_refusal_names_the_loop_the_iterations_the_element_and_a_remedy():
    with pytest.raises(Conflict) as refusal:
        matmul().parallel("k")
    problem, place, advice = str(refusal.value).splitlines()
    assert problem == "cannot run loop k in parallel: iterations k=0 and k=1 both write out[0, 0]"
    assert "test_legality.py" in place
    assert "use i or j instead" in advice and 'rfactor("k")' in advice
    conflict = refusal.value
    assert (conflict.first, conflict.second, conflict.element) == ({"k": 0}, {"k": 1}, (0, 0))


def test_the_remedies_work():
    with pytest.raises(Conflict, match=r'vectorize\("k", reduce=True\)'):
        matmul().vectorize("k")
    assert matmul().vectorize("k", reduce=True).loop("k").kind == "vector"
    assert matmul().rfactor("k").parallel("k").loop("k").kind == "parallel"


def test_a_reduction_loop_with_one_real_iteration_has_no_conflict():
    nest = matmul().split("k", 7).parallel("k_outer")
    assert nest.evaluate(np.ones((5, 7), "f4"), np.ones((7, 3), "f4")).tolist() == [[7] * 3] * 5


@pytest.mark.parametrize("function, loop", [(np.cumsum, "i"), (np.prod, "k")])
def test_scans_and_float_products_keep_their_order(function, loop):
    nest = nest_of(function, (9,)).split(loop, 3)
    outer, inner = nest.loops
    with pytest.raises(Conflict, match=f"cannot put {inner} outside {outer}"):
        nest.reorder(inner, outer)
    for step in (nest.parallel, nest.rfactor, lambda name: nest.vectorize(name, reduce=True)):
        with pytest.raises(Conflict, match="must take its terms in order"):
            step(inner)


def test_integer_products_may_be_reordered():
    nest = nest_of(np.prod, (9,), dtype="int64").split("k", 3).reorder("k_inner", "k_outer")
    assert nest.evaluate(np.arange(1, 10)) == 362880


@pytest.mark.parametrize(
    "schedule, message",
    [
        (lambda n: n.split("x", 2), "no loop named 'x'. The loops are: i, j, k"),
        (lambda n: n.split("i", 0), "whole number from 1 up"),
        (lambda n: n.split("i", 2.5), "whole number from 1 up"),
        (lambda n: n.reorder("i", "i"), "name each loop once"),
        (lambda n: n.reorder(), "name each loop once"),
        (lambda n: n.fuse("j", "i"), "Reorder them first"),
        (lambda n: n.fuse("j", "k"), "a reduction loop and a spatial loop"),
        (lambda n: n.fuse("i", "j", name="a b"), "cannot name a loop"),
        (lambda n: n.parallel("i").parallel("j"), "only one of i and j .* Fuse them"),
        (lambda n: n.vectorize("i").vectorize("j"), "only one of i and j"),
        (lambda n: n.rfactor("i"), "not a reduction loop"),
        (lambda n: n.pack("c"), "The operands are: a, b"),
        (lambda n: n.vectorize("j").pack("b", at="j"), "inside the vector j"),
        (lambda n: n.pack("b", at="i").parallel("b_packed_k"), "runs inside one task"),
        (lambda n: n.prefetch("c", "k"), "does not read it"),
        (lambda n: n.compute_at("c", "i"), "no stage named 'c'"),
    ],
)
def test_a_step_that_does_not_apply_says_why(schedule, message):
    with pytest.raises(rc.ScheduleError, match=message):
        schedule(matmul())


def test_unrolling_is_bounded():
    with pytest.raises(rc.ScheduleError, match="Split the loop first"):
        nest_of(np.negative, (5000,)).unroll("i")


def test_a_producer_is_not_hidden_from_another_reader():
    nest = nest_of(nn.softmax, (5, 7))
    with pytest.raises(rc.ScheduleError, match=r"reads it too, outside that loop\. First compute"):
        nest.compute_at(nest.stages[0].name, "i")
