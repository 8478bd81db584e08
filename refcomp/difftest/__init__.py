"""Differential testing: find a wrong answer, shrink it, and name the stage that caused it."""

from refcomp.difftest.blame import Report, check
from refcomp.difftest.rounding import Tolerance
from refcomp.difftest.verdict import Difference, judge

__all__ = ["Difference", "Report", "Tolerance", "check", "judge"]
