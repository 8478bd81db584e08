"""A course folder's `test_labs.py`: the same grader, as pytest's tests."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

from refcomp.course.folder import grade_labs, open_course
from refcomp.course.grading import PATIENCE
from refcomp.course.results import Results


def tests_for(file: str) -> Callable[..., None]:
    import pytest  # it is what called us

    course = open_course(Path(file).parent)
    parts = [(lab.number, part) for lab in course.labs.values() for part in lab.parts]

    @functools.cache
    def graded(lab: int) -> Results:
        return grade_labs(course.root, [course.labs[lab]], 0, PATIENCE)

    def test_part(lab: int, part: int) -> None:
        mark = graded(lab).marks[part - 1]
        if mark.problem:
            pytest.fail(f"{mark.title}: {mark.problem}", pytrace=False)

    names = [f"lab{lab:02}.{part}" for lab, part in parts]
    return pytest.mark.parametrize(("lab", "part"), parts, ids=names)(test_part)
