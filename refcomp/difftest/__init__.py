"""Differential testing: find a wrong answer, shrink it, and name the stage that caused it.

Its three parts are `judging`, `generating` and `campaigns`. The first two share `arrays`.
"""

from refcomp.difftest.campaigns.campaign import fuzz
from refcomp.difftest.campaigns.findings import Finding, replay
from refcomp.difftest.campaigns.progress import Campaign
from refcomp.difftest.generating.case import Case
from refcomp.difftest.generating.generator import generate
from refcomp.difftest.generating.shrinker import shrink
from refcomp.difftest.judging.blame import Report, check
from refcomp.difftest.judging.rounding import Tolerance
from refcomp.difftest.judging.verdict import Difference, judge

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
