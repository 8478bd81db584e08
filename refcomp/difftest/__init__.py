"""Differential testing: find a wrong answer, shrink it, and name the stage that caused it.

Its parts are `judging`, `generating` for graphs, `programs` for NumPy code, and `campaigns`.
"""

from refcomp.difftest.campaigns.campaign import fuzz
from refcomp.difftest.campaigns.findings import Finding, replay
from refcomp.difftest.campaigns.progress import Campaign
from refcomp.difftest.campaigns.scripts import ScriptFinding
from refcomp.difftest.generating.case import Case
from refcomp.difftest.generating.generator import generate
from refcomp.difftest.generating.shrinker import shrink
from refcomp.difftest.judging.blame import Report, check
from refcomp.difftest.judging.rounding import Tolerance
from refcomp.difftest.judging.verdict import Difference, judge
from refcomp.difftest.programs.comparing import try_script
from refcomp.difftest.programs.script import Script

__all__ = [
    "Campaign",
    "Case",
    "Difference",
    "Finding",
    "Report",
    "Script",
    "ScriptFinding",
    "Tolerance",
    "check",
    "fuzz",
    "generate",
    "judge",
    "replay",
    "shrink",
    "try_script",
]
