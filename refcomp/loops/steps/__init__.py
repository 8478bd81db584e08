"""Schedule steps: pure functions from stages to stages that compute the same result.

`iteration` changes when an element is computed, and `storage` where it is kept, with the help of
`bounds`. `legality` refuses what would change the answer.

A new step takes a function here, and a method of `Nest` that calls it and passes the new stages to
`Nest._record`. That method's docstring shows the loops before and after, and runs as a doctest.
To have it tested, add it to the random schedules of `difftest/generating/case.py` and
`tests/loops/test_random_schedules.py`. The docs list the steps in `schedules.md` and the glossary.
"""

from refcomp.loops.steps.iteration import fuse, mark, reorder, split
from refcomp.loops.steps.storage import compute_at, pack, prefetch, rfactor

__all__ = ["compute_at", "fuse", "mark", "pack", "prefetch", "reorder", "rfactor", "split"]
