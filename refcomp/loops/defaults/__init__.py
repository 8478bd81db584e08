"""Default schedules. Each first makes a record of choices, and then applies it with public steps.

`placement` goes through the stages. A matmul or a convolution is scheduled by `tiling`, around a
`micro_kernel`, and anything else by `memory_bound`. The numbers that they go by are `heuristics`.
"""

from refcomp.loops.defaults.heuristics import Heuristics
from refcomp.loops.defaults.placement import default_schedule

__all__ = ["Heuristics", "default_schedule"]
