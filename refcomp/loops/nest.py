"""A nest: one kernel's loops, and the public steps that schedule them.

Every step returns a new nest that computes the same result, or refuses and says why.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from refcomp.ir import Graph
from refcomp.ir.errors import ScheduleError
from refcomp.ir.inputs import bind_inputs
from refcomp.ir.lengths import checked_lengths, completed
from refcomp.ir.sizes import Lengths
from refcomp.ir.types import Array
from refcomp.loops import steps
from refcomp.loops.emit.cost import Cost, count_cost
from refcomp.loops.emit.evaluator import evaluate
from refcomp.loops.emit.printer import print_stages
from refcomp.loops.history import Choice, Step
from refcomp.loops.stage import Buffer, Loop, Stages, find_loop
from refcomp.loops.steps import legality
from refcomp.loops.target import Target


@dataclass(frozen=True, eq=False, repr=False)
class Nest:
    """One kernel's loops. Each step's example below starts from `lowered`:

    Examples:
        >>> import numpy as np, refcomp as rc
        >>> def lowered(fn, *shapes):
        ...     return rc.loops.lower(rc.trace(fn, *(np.ones(shape, "f") for shape in shapes)))
    """

    graph: Graph
    """What it computes."""
    inputs: tuple[Buffer, ...]
    output: Buffer
    stages: Stages
    steps: tuple[Step, ...] = ()
    """The steps taken so far. Each is a string of code, and has a `name`, `args` and `options`."""
    choices: tuple[Choice[Any], ...] = ()
    """What a default schedule decided, with its reasons."""

    @property
    def loops(self) -> tuple[str, ...]:
        """The loops' names, outermost first. A vector loop keeps its place in this list."""

        def within(parent: str | None) -> Iterator[str]:
            for stage in self.stages:
                for loop in stage.loops if stage.inside == parent else ():
                    yield from (loop.name, *within(loop.name))

        return tuple(within(None))

    def loop(self, name: str) -> Loop:
        """One loop's extent and marks."""
        stage, position = find_loop(self.stages, name)
        return stage.loops[position]

    def split(self, loop: str, factor: int, peel: bool = True) -> Nest:
        """Strip mining: one loop becomes two, of which the inner has `factor` iterations.

        If the factor does not divide, a guard skips the excess. Should the inner loop become a
        vector or be unrolled, the last, partial tile is peeled off into code of its own. With
        `peel=False` it runs as a serial loop. Halide and TVM call this `split`.

        Examples:
            >>> nest = lowered(lambda x: -x, (20,))
            >>> nest
            for i in range(20):
                out[i] = negative(x[i])
            >>> nest.split("i", 8)
            for i_outer in range(3):
                for i_inner in range(8):
                    if i_outer * 8 + i_inner < 20:
                        out[i_outer * 8 + i_inner] = negative(x[i_outer * 8 + i_inner])
        """
        factor = operator.index(factor) if hasattr(factor, "__index__") else factor
        options = {} if peel else {"peel": False}
        stages = steps.split(self.stages, loop, factor, peel)
        return self._record(stages, "split", loop, factor, **options)

    def fuse(self, *loops: str, name: str | None = None) -> Nest:
        """Loop collapsing: loops that are each directly inside the last become one.

        Halide and TVM call this `fuse` too. It is not the fusion of ops into kernels.

        Examples:
            >>> nest = lowered(lambda x: -x, (4, 5))
            >>> nest
            for i in range(4):
                for j in range(5):
                    out[i, j] = negative(x[i, j])
            >>> nest.fuse("i", "j")
            for i_j in range(20):
                out[(i_j // 5), (i_j % 5)] = negative(x[(i_j // 5), (i_j % 5)])
        """
        options = {"name": name} if name else {}
        return self._record(steps.fuse(self.stages, loops, name), "fuse", *loops, **options)

    def reorder(self, *loops: str) -> Nest:
        """Loop interchange: put these loops in this order, outermost first. The others stay.

        TVM's `reorder` is the same. Halide's lists the innermost first.

        Examples:
            >>> nest = lowered(lambda x: -x, (4, 5))
            >>> nest
            for i in range(4):
                for j in range(5):
                    out[i, j] = negative(x[i, j])
            >>> nest.reorder("j", "i")
            for j in range(5):
                for i in range(4):
                    out[i, j] = negative(x[i, j])
        """
        stages = steps.reorder(self.stages, loops)
        legality.check_order(find_loop(self.stages, loops[0])[0], find_loop(stages, loops[0])[0])
        return self._record(stages, "reorder", *loops)

    def parallel(self, loop: str) -> Nest:
        """Share the loop's iterations among the tasks: each takes one contiguous slice.

        Examples:
            >>> nest = lowered(lambda x: -x, (20,))
            >>> nest
            for i in range(20):
                out[i] = negative(x[i])
            >>> nest.parallel("i")
            for i in parallel(20):
                out[i] = negative(x[i])
        """
        remedy = f'rfactor("{loop}") to give each task its own partial total'
        legality.check_concurrent(self.stages, loop, f"run loop {loop} in parallel", remedy)
        return self._record(self._marked_if_spatial(loop, "parallel"), "parallel", loop)

    def vectorize(self, loop: str, reduce: bool = False) -> Nest:
        """Run the loop's iterations as the lanes of vector instructions.

        The lanes advance together, so the loop runs innermost wherever it stands. A reduction loop
        needs `reduce=True`: each lane then keeps a total of its own, and they are combined last.

        Examples:
            >>> nest = lowered(lambda x: -x, (20,))
            >>> nest
            for i in range(20):
                out[i] = negative(x[i])
            >>> nest.vectorize("i")
            for i in vector(20):
                out[i] = negative(x[i])
        """
        reduction = find_loop(self.stages, loop)[0].reduction
        if reduce and reduction and not reduction.ordered:
            stages = steps.mark(self.stages, loop, kind="vector")
        else:
            remedy = f'vectorize("{loop}", reduce=True) to give each lane its own partial total'
            legality.check_concurrent(self.stages, loop, f"vectorize loop {loop}", remedy)
            stages = self._marked_if_spatial(loop, "vector")
        options = {"reduce": True} if reduce else {}
        return self._record(stages, "vectorize", loop, **options)

    def unroll(self, loop: str) -> Nest:
        """Mark the loop to be written out, once for each iteration.

        Examples:
            >>> nest = lowered(lambda x: -x, (3,))
            >>> nest
            for i in range(3):
                out[i] = negative(x[i])
            >>> nest.unroll("i")
            for i in unrolled(3):
                out[i] = negative(x[i])
            >>> print(nest.unroll("i").expanded())
            out[0] = negative(x[0])
            out[1] = negative(x[1])
            out[2] = negative(x[2])
        """
        return self._record(steps.mark(self.stages, loop, kind="unrolled"), "unroll", loop)

    def accumulate(self, loop: str) -> Nest:
        """Let this loop, and those inside it, add into a local accumulator that is stored once.

        If the spatial loops inside are all unrolled or vectorised, the accumulator lives in
        registers: this is register blocking. TVM calls it `cache_write`, and Halide `in`.

        Examples:
            >>> nest = lowered(lambda x: x.sum(0), (6, 4)).reorder("k", "i")
            >>> nest
            for i in range(4):
                out[i] = 0.0
            for k in range(6):
                for i in range(4):
                    out[i] += x[k, i]
            >>> nest.accumulate("k")
            tile = local(float32[4])
            for i in range(4):
                tile[i] = 0.0
            for k in range(6):
                for i in range(4):
                    tile[i] += x[k, i]
            for i in range(4):
                out[i] = tile[i]
        """
        if find_loop(self.stages, loop)[0].reduction is None:
            raise ScheduleError(f"cannot accumulate over {loop}: its stage reduces nothing")
        return self._record(steps.mark(self.stages, loop, tiled=True), "accumulate", loop)

    def rfactor(self, loop: str) -> Nest:
        """Give each iteration of a reduction loop its own partial total, and add those up after.

        The loop is then spatial, so it can be parallel or a vector. The name is Halide's and TVM's.

        Examples:
            >>> nest = lowered(np.sum, (12,)).split("k", 4)
            >>> nest
            total = local(float32[])
            total = 0.0
            for k_outer in range(3):
                for k_inner in range(4):
                    total += a[k_outer * 4 + k_inner]
            out = total
            >>> nest.rfactor("k_outer")
            out_partial = shared(float32[3])
            for k_outer in range(3):
                total = local(float32[])
                total = 0.0
                for k_inner in range(4):
                    total += a[k_outer * 4 + k_inner]
                out_partial[k_outer] = total
            total_1 = local(float32[])
            total_1 = 0.0
            for k_outer_final in range(3):
                total_1 += out_partial[k_outer_final]
            out = total_1
        """
        reduction = find_loop(self.stages, loop)[0].reduction
        if reduction and reduction.ordered and self.loop(loop).reduces:
            legality.check_concurrent(self.stages, loop, f"rfactor loop {loop}", "")
            return self._record(self.stages, "rfactor", loop)
        return self._record(steps.rfactor(self.stages, loop), "rfactor", loop)

    def pack(self, operand: str, at: str | None = None, read: int = 0) -> Nest:
        """Copy an operand into `OPERAND_packed`, in exactly the order that the loops read it.

        With `at`, each iteration of that loop copies what it needs. Without, the whole operand is
        copied first; if it is a constant, that happens once, at compile time. If the operand is
        read in several places, as in `x @ x.T`, `read` picks one, counting from 0. BLIS calls
        this packing, and TVM `cache_read`.

        Examples:
            >>> nest = lowered(lambda x: -x.T, (5, 4))
            >>> nest
            for i in range(4):
                for j in range(5):
                    out[i, j] = negative(x[j, i])
            >>> nest.pack("x", at="i")
            for i in range(4):
                x_packed = local(float32[5])
                for x_packed_j in range(5):
                    x_packed[x_packed_j] = x[x_packed_j, i]
                for j in range(5):
                    out[i, j] = negative(x_packed[j])
        """
        stages = steps.pack(self.stages, operand, at, read)
        options = {key: value for key, value in (("at", at), ("read", read)) if value}
        return self._record(stages, "pack", operand, **options)

    def prefetch(self, operand: str, loop: str) -> Nest:
        """While `loop` works through one stretch of an operand, fetch the next into the cache.

        It pays for a packed operand that comes from main memory. Mark vectors and unrolling first.

        Examples:
            >>> nest = lowered(lambda x: -x, (4, 5))
            >>> nest
            for i in range(4):
                for j in range(5):
                    out[i, j] = negative(x[i, j])
            >>> nest.prefetch("x", "j")
            for i in range(4):
                for j in range(5):
                    prefetch(x.flat[i * 5 + j + 5])
                    out[i, j] = negative(x[i, j])
        """
        return self._record(steps.prefetch(self.stages, operand, loop), "prefetch", operand, loop)

    def compute_at(self, stage: str, loop: str) -> Nest:
        """Compute a producer inside a loop of its consumer: just the part that is needed there.

        Bounds inference finds that part. The name is Halide's and TVM's.

        Examples:
            >>> nest = lowered(lambda x: x / x.sum(1, keepdims=True), (4, 5))
            >>> nest
            sum = shared(float32[4,1])
            for sum_i in range(4):
                for sum_j in range(1):
                    total = local(float32[])
                    total = 0.0
                    for sum_k in range(5):
                        total += x[sum_i, sum_k]
                    sum[sum_i, 0] = total
            for i in range(4):
                for j in range(5):
                    out[i, j] = x[i, j] / sum[i, 0]
            >>> nest.compute_at("sum", "i")
            for i in range(4):
                sum = local(float32[1,1])
                total = local(float32[])
                total = 0.0
                for sum_k in range(5):
                    total += x[i, sum_k]
                sum[0, 0] = total
                for j in range(5):
                    out[i, j] = x[i, j] / sum[0, 0]
        """
        stages = steps.compute_at(self.stages, stage, loop)
        return self._record(stages, "compute_at", stage, loop)

    def expanded(self) -> str:
        """The loops as they will be compiled: unrolled, with tails peeled and no guard left."""
        return print_stages(self.stages, expanded=True)

    def evaluate(self, *inputs: Any) -> Array:
        """Run the loops in plain Python. Raises if two parallel iterations race."""
        arrays = bind_inputs(self.graph.inputs, inputs)
        given = dict(zip(self.inputs, arrays, strict=True))
        return evaluate(self.stages, given, self.output, checked_lengths(self.graph, arrays))

    def cost(self, target: Target | None = None, lengths: Lengths | None = None) -> Cost:
        """Count arithmetic, loads, stores and cache misses. The default target is `Target()`.

        A dynamic axis counts at its capacity, unless `lengths` has its dimension.
        """
        return count_cost(self.stages, target or Target(), completed(self.graph.dims, lengths))

    def __str__(self) -> str:
        return print_stages(self.stages)

    __repr__ = __str__

    def _marked_if_spatial(self, loop: str, kind: str) -> Stages:
        """A reduction loop gets here only if it has one iteration, which leaves nothing to mark."""
        return self.stages if self.loop(loop).reduces else steps.mark(self.stages, loop, kind=kind)

    def _record(self, stages: Stages, method: str, /, *args: Any, **options: Any) -> Nest:
        """How every step ends: check the new stages, and add the step to the nest's history."""
        step = Step(method, args, options)
        if problem := legality.check_structure(stages):
            raise ScheduleError(f"cannot {step}: {problem}")
        return replace(self, stages=stages, steps=(*self.steps, step))
