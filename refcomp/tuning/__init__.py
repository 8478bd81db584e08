"""Autotuning: finding faster choices than the default scheduler's, by measuring.

Read `search` (the algorithm), `space` (what it searches), `contest` (how two programs are
compared), and then `session`, which joins them.
"""

from refcomp.tuning.search import hill_climb, hottest_first
from refcomp.tuning.session import Attempt, Outcome, tune

__all__ = ["Attempt", "Outcome", "hill_climb", "hottest_first", "tune"]
