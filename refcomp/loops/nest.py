"""A nest: one kernel's loops, and the public steps that schedule them.

Every step returns a new nest that computes the same result, or refuses and says why.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from refcomp.ir import Graph
from refcomp.ir.errors import ScheduleError
from refcomp.ir.inputs import bind_inputs
from refcomp.ir.types import Array
from refcomp.loops import legality, staging, steps
from refcomp.loops.cost import Cost, count_cost
from refcomp.loops.evaluator import evaluate
from refcomp.loops.printer import print_stages
from refcomp.loops.stage import Buffer, Loop, Stages, find_loop
from refcomp.loops.target import Target


@dataclass(frozen=True, eq=False, repr=False)
class Nest:
    graph: Graph
    """What it computes."""
    inputs: tuple[Buffer, ...]
    output: Buffer
    stages: Stages
    steps: tuple[str, ...] = ()
    """The steps taken so far, as code."""

    @property
    def loops(self) -> tuple[str, ...]:
        """The loops' names, outermost first."""

        def within(parent: str | None) -> Iterator[str]:
            for stage in self.stages:
                for loop in stage.loops if stage.inside == parent else ():
                    yield from (loop.name, *within(loop.name))

        return tuple(within(None))

    def loop(self, name: str) -> Loop:
        """One loop's extent and marks."""
        stage, position = find_loop(self.stages, name)
        return stage.loops[position]

    def split(self, loop: str, factor: int) -> Nest:
        """`for i in range(20)` becomes `for i_outer in range(3): for i_inner in range(8)`.

        If the factor does not divide, whole tiles run unguarded and the last gets its own code.
        """
        factor = operator.index(factor) if hasattr(factor, "__index__") else factor
        return self._step(steps.split(self.stages, loop, factor), "split", loop, factor)

    def fuse(self, *loops: str, name: str | None = None) -> Nest:
        """`for i in range(4): for j in range(5)` becomes `for i_j in range(20)`."""
        return self._step(steps.fuse(self.stages, loops, name), "fuse", *loops, name=name)

    def reorder(self, *loops: str) -> Nest:
        """Put these loops in this order, outermost first. The others stay where they are."""
        stages = steps.reorder(self.stages, loops)
        legality.check_order(find_loop(self.stages, loops[0])[0], find_loop(stages, loops[0])[0])
        return self._step(stages, "reorder", *loops)

    def parallel(self, loop: str) -> Nest:
        """Share the loop's iterations among the tasks: each takes one contiguous slice."""
        remedy = f'rfactor("{loop}") to give each task its own partial total'
        legality.check_concurrent(self.stages, loop, f"run loop {loop} in parallel", remedy)
        return self._step(self._marked_if_spatial(loop, "parallel"), "parallel", loop)

    def vectorize(self, loop: str, reduce: bool = False) -> Nest:
        """Run the loop's iterations as the lanes of vector instructions.

        A reduction loop needs `reduce=True`: each lane then keeps a total of its own, and the
        lanes are combined at the end.
        """
        reduction = find_loop(self.stages, loop)[0].reduction
        if reduce and reduction and not reduction.ordered:
            stages = steps.mark(self.stages, loop, kind="vector")
        else:
            remedy = f'vectorize("{loop}", reduce=True) to give each lane its own partial total'
            legality.check_concurrent(self.stages, loop, f"vectorize loop {loop}", remedy)
            stages = self._marked_if_spatial(loop, "vector")
        return self._step(stages, "vectorize", loop, reduce=reduce or None)

    def unroll(self, loop: str) -> Nest:
        """Write the loop's body out once for each iteration."""
        return self._step(steps.mark(self.stages, loop, kind="unrolled"), "unroll", loop)

    def accumulate(self, loop: str) -> Nest:
        """Let this loop, and those inside it, add into a local tile that is written out once.

        If the spatial loops inside are all unrolled or vectorised, the tile lives in registers.
        """
        if find_loop(self.stages, loop)[0].reduction is None:
            raise ScheduleError(f"cannot accumulate over {loop}: its stage reduces nothing")
        return self._step(steps.mark(self.stages, loop, tiled=True), "accumulate", loop)

    def rfactor(self, loop: str) -> Nest:
        """Give each iteration of a reduction loop its own partial total, and add those up after.

        The loop is then spatial, so it can be parallel or a vector.
        """
        reduction = find_loop(self.stages, loop)[0].reduction
        if reduction and reduction.ordered and self.loop(loop).reduces:
            legality.check_concurrent(self.stages, loop, f"rfactor loop {loop}", "")
            return self._step(self.stages, "rfactor", loop)
        return self._step(staging.rfactor(self.stages, loop), "rfactor", loop)

    def pack(self, operand: str, at: str | None = None, read: int = 0) -> Nest:
        """Copy an operand into `OPERAND_packed`, in exactly the order that the loops read it.

        With `at`, each iteration of that loop copies what it needs. Without, the whole operand is
        copied first; if it is a constant, that happens once, at compile time. If the operand is
        read in several places, as in `x @ x.T`, `read` picks one, counting from 0.
        """
        stages = staging.pack(self.stages, operand, at, read)
        return self._step(stages, "pack", operand, at=at, read=read)

    def prefetch(self, operand: str, loop: str) -> Nest:
        """While `loop` works through one stretch of an operand, fetch the next into the cache.

        It pays for a packed operand that comes from main memory. Mark vectors and unrolling first.
        """
        return self._step(staging.prefetch(self.stages, operand, loop), "prefetch", operand, loop)

    def compute_at(self, stage: str, loop: str) -> Nest:
        """Compute a producer inside a loop of its consumer: just the part that is needed there."""
        return self._step(staging.compute_at(self.stages, stage, loop), "compute_at", stage, loop)

    def evaluate(self, *inputs: Any) -> Array:
        """Run the loops in plain Python. Raises if two parallel iterations race."""
        arrays = bind_inputs(self.graph.inputs, inputs)
        return evaluate(self.stages, dict(zip(self.inputs, arrays, strict=True)), self.output)

    def cost(self, target: Target | None = None) -> Cost:
        """Count arithmetic, loads, stores and cache misses. The default target is `Target()`."""
        return count_cost(self.stages, target or Target())

    def __str__(self) -> str:
        return print_stages(self.stages)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from refcomp.report.notebook import nest_html

        return nest_html(self)

    def _marked_if_spatial(self, loop: str, kind: str) -> Stages:
        """A reduction loop gets here only if it has one iteration, which leaves nothing to mark."""
        return self.stages if self.loop(loop).reduces else steps.mark(self.stages, loop, kind=kind)

    def _step(self, stages: Stages, step: str, *args: Any, **options: Any) -> Nest:
        def spell(value: Any) -> str:
            return json.dumps(value) if isinstance(value, str) else repr(value)

        words = [*map(spell, args), *(f"{k}={spell(v)}" for k, v in options.items() if v)]
        call = f"{step}({', '.join(words)})"
        if problem := legality.check_structure(stages):
            raise ScheduleError(f"cannot {call}: {problem}")
        return replace(self, stages=stages, steps=(*self.steps, call))
