"""A lab's limits are the course's own, so improving the compiler lowers no mark."""

import inspect
import re

import numpy as np
import pytest

from refcomp import loops, passes, plan
from refcomp.course import TARGET
from refcomp.course.guard import Work
from refcomp.passes.simplify import drop_identities
from refcomp.streams import schedulers
from tests.course.work import LABS, solution


def limits(number, part, seed, monkeypatch):
    """Grade the solution, and list the limit of each case."""
    lab, names, found = LABS[number], {}, []
    exec(solution(number), names)

    def watch(name, see):
        function = getattr(lab.grader, name)

        def watched(*args, **kwargs):
            result = function(*args, **kwargs)
            found.extend(see(args, result))
            return result

        monkeypatch.setattr(lab.grader, name, watched)

    if number == 10:
        pattern = re.compile(r"(\d+) is possible")
        watch("expect", lambda args, _: map(int, pattern.findall(args[1])))
    elif number == 11:
        watch("arena_size", lambda _, size: [size])
    elif number == 9:
        watch("check", lambda args, _: [args[2]])
    else:
        watch("check_pass", lambda args, _: [args[3]])
    lab.parts[part].check(Work(names), np.random.default_rng([seed, number, part]))
    return found


def unavailable(*args, **kwargs):
    raise AssertionError("a limit depends on the compiler's own answer")


def unavailable_generator(*args, **kwargs):
    yield unavailable()


@pytest.mark.parametrize(
    ("number", "part", "own", "cases", "total"),
    [
        (3, 4, passes.eliminate_common_subexpressions, 1, 3),
        (4, 1, passes.fold_constants, 70, 174),
        (4, 2, drop_identities, 145, 454),
        (9, 2, loops.default_schedule, 2, 32_243),
        (9, 3, loops.default_schedule, 1, 183_919),
        (9, 4, loops.default_schedule, 2, 4_529),
        (10, 3, schedulers.critical_path, 210, 3_479),
        (11, 1, plan.plan_memory, 210, 334_144),
        (11, 2, plan.plan_memory, 210, 346_816),
    ],
)
def test_limits_are_fixed_whatever_the_compiler_does(number, part, own, cases, total, monkeypatch):
    """The totals are those of the first release, with seed 0."""
    # Swapping the code reaches every name that the function was imported under.
    stub = unavailable_generator if inspect.isgeneratorfunction(own) else unavailable
    monkeypatch.setattr(inspect.unwrap(own), "__code__", stub.__code__)
    found = limits(number, part, 0, monkeypatch)
    assert (len(found), round(sum(found))) == (cases, total)


@pytest.mark.parametrize("sizes", LABS[9].grader.REFERENCE, ids=str)
def test_the_fixed_matmul_limits_can_be_met(sizes):
    """They are in counted cycles, so a change to the counting must keep them within reach."""
    grader, names = LABS[9].grader, {}
    exec(solution(9), names)
    cycles = names["fast"](grader.matmul(*sizes)).cost(TARGET).cycles
    assert grader.REFERENCE[sizes].cycles <= cycles <= 1.25 * grader.REFERENCE[sizes].cycles
