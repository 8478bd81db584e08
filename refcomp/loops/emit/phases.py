"""From stages to statements: put each stage's loops around its store, and its producers inside.

An outermost stage, with the stages that are computed inside its loops, is one *phase* of the nest,
and will be one routine. Only a reduction needs more than this file does; see `accumulators.py`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from refcomp.ir.names import Names
from refcomp.loops.emit.accumulators import write_reduction
from refcomp.loops.emit.sorting import write_sort
from refcomp.loops.lengths import skipping_idle_iterations
from refcomp.loops.stage import Loop, Stage, Stages, loops_down_to, names_in
from refcomp.loops.statements import For, Local, Statements, Store


def phases(stages: Stages) -> list[tuple[Stage, Statements]]:
    """Each outermost stage with its statements. One must end before the next begins."""
    writer = _Writer(stages, names_in(stages))
    return [(stage, writer.write(stage)) for stage in stages if stage.inside is None]


@dataclass
class _Writer:
    stages: Stages
    names: Names

    def write(self, stage: Stage) -> Statements:
        around = [loop.name for loop in loops_down_to(self.stages, stage.inside)]
        return skipping_idle_iterations(stage, self.statements_of(stage), around)

    def statements_of(self, stage: Stage) -> Statements:
        if stage.reduction:
            write = write_sort if stage.sorts else write_reduction
            return write(stage, stage.reduction, self.names, self.in_loops)
        values = (stage.result,)
        store = Store(stage.buffer, stage.index, stage.body, values, stage.combine, stage.guards)
        return self.in_loops(stage.running_order, (store,))

    def in_loops(self, loops: Sequence[Loop], body: Statements) -> Statements:
        """Put loops around `body`, each beginning with the stages that are computed inside it."""
        for loop in reversed(loops):
            producers = [stage for stage in self.stages if stage.inside == loop.name]
            produce = [statement for producer in producers for statement in self.write(producer)]
            body = (*produce, *body)
            for producer in reversed(producers):
                body = (Local(producer.buffer, body),)
            body = (For(loop, body),)
        return body
