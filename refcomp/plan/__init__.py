"""The plan: everything that a run needs to know, as plain data.

`launches` says what runs and what it waits for, and `memory` where each buffer lies. A Program runs
a plan, an export writes one out, and the profiler reads one.
"""

from refcomp.plan.launches import Launch, Plan, make_plan
from refcomp.plan.memory import Arena, Lifetime, plan_memory
from refcomp.plan.slots import Slot

__all__ = ["Arena", "Launch", "Lifetime", "Plan", "Slot", "make_plan", "plan_memory"]
