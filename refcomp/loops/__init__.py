"""The loop compiler: from one kernel's graph to the loops that will be compiled.

    graph --lowering/--> nest --steps/, chosen by defaults/--> nest --emit/--> statements

This folder holds the IR itself: `index`, `stage`, `nest`, and the plain `statements` that a nest
stands for. The docs have a glossary that sets each term beside Halide's, TVM's and MLIR's.
"""

from refcomp.loops.defaults import Heuristics, default_schedule
from refcomp.loops.emit.cost import Cost
from refcomp.loops.emit.evaluator import Race
from refcomp.loops.history import Choice, Step
from refcomp.loops.lowering import lower
from refcomp.loops.nest import Nest
from refcomp.loops.steps.legality import Conflict
from refcomp.loops.target import Target

__all__ = [
    "Choice",
    "Conflict",
    "Cost",
    "Heuristics",
    "Nest",
    "Race",
    "Step",
    "Target",
    "default_schedule",
    "lower",
]
