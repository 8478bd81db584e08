"""The course tests itself: starters score nothing, solutions everything, and mistakes show."""

import re
import subprocess
import sys

import pytest

from refcomp import course
from refcomp.course.grading import grade_lab
from tests.course.work import LABS, solution, submit
from tests.course.wrong import WRONG


def test_every_lab_is_complete():
    assert list(LABS) == list(range(1, 15))
    for lab in LABS.values():
        assert sum(part.points for part in lab.parts.values()) == 10
        listed = re.findall(r"^(\d)\. ", lab.text("README.md"), re.M)
        assert list(map(int, listed)) == list(lab.parts)
        assert all(len(lab.hints(number)) >= 2 for number in lab.parts)
        assert lab.grader.FORBIDDEN
        assert sum(case[0] == lab.number for case in WRONG) >= 2
    for number, _, old, _, _ in WRONG:
        assert solution(number).count(old) == 1, old


@pytest.mark.parametrize(
    "number", [n if n in (3, 12) else pytest.param(n, marks=pytest.mark.extras) for n in LABS]
)
def test_the_starter_scores_nothing(number, tmp_path):
    course.init(tmp_path, number)
    results = course.grade(tmp_path)
    assert (results.score, results.max_score) == (0, 10)
    assert all(mark.problem.startswith("not written yet") for mark in results.marks), results


@pytest.mark.parametrize("seed", [0, pytest.param(20_260_913, marks=pytest.mark.extras)])
@pytest.mark.parametrize("number", LABS)
@pytest.mark.slow
def test_the_solution_scores_everything(number, seed, tmp_path):
    submit(tmp_path, number, solution(number))
    results = course.grade(tmp_path, number, seed=seed, timeout=600)
    assert results.score == 10, results


@pytest.mark.extras
@pytest.mark.parametrize("case", WRONG, ids=lambda case: f"{case[0]}.{case[1]}")
def test_a_wrong_solution_is_told_why(case, tmp_path):
    number, part, old, new, message = case
    work = submit(tmp_path, number, solution(number).replace(old, new))
    (mark,) = grade_lab(LABS[number], work, timeout=600, parts=[part])
    assert mark.score == 0
    assert re.search(message, mark.problem, re.S), mark.problem
    assert len(mark.problem.splitlines()) <= 40, mark.problem


@pytest.mark.extras
@pytest.mark.parametrize("number", LABS)
def test_the_starter_demonstrates_a_finished_lab(number, tmp_path):
    starter = LABS[number].text("starter.py")
    head, main, demonstration = starter.partition('if __name__ == "__main__":')
    work = submit(tmp_path, number, head + solution(number) + main + demonstration)
    done = subprocess.run([sys.executable, work], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout and not re.search(r": False$|never exposed", done.stdout, re.M)
