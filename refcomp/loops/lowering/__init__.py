"""Lowering: from a graph with one result to a nest of unscheduled loops.

Read `elements` (the code for one element), `terms` (the ops that reduce), then `stages`.
"""

from refcomp.loops.lowering.stages import lower, lower_kernel

__all__ = ["lower", "lower_kernel"]
