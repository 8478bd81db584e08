"""Loops: lowering a graph to a nest, and scheduling the nest."""

from refcomp.loops.cost import Cost
from refcomp.loops.default import default_schedule
from refcomp.loops.evaluator import Race
from refcomp.loops.legality import Conflict
from refcomp.loops.lowering import lower
from refcomp.loops.nest import Nest
from refcomp.loops.target import Target

__all__ = ["Conflict", "Cost", "Nest", "Race", "Target", "default_schedule", "lower"]
