"""Differential testing: find a wrong answer, shrink it, and name the stage that caused it.

Judging: `bounds`, `rounding`, `verdict`, `hazards`, `isolation` and `blame`.
Searching: `arrays`, `draft`, `choices`, `generator`, `case` and `shrinker`.
Running many trials: `targets`, `trial`, `worker`, `findings`, `progress` and `campaign`.
"""

from refcomp.difftest.blame import Report, check
from refcomp.difftest.campaign import fuzz
from refcomp.difftest.case import Case
from refcomp.difftest.findings import Finding, replay
from refcomp.difftest.generator import generate
from refcomp.difftest.progress import Campaign
from refcomp.difftest.rounding import Tolerance
from refcomp.difftest.shrinker import shrink
from refcomp.difftest.verdict import Difference, judge

__all__ = [
    "Campaign",
    "Case",
    "Difference",
    "Finding",
    "Report",
    "Tolerance",
    "check",
    "fuzz",
    "generate",
    "judge",
    "replay",
    "shrink",
]
