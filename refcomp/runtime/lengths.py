"""Calling a program that has dynamic axes: find the lengths, and lay the arrays out for them.

Kernels step through the innermost dynamic axis, and those inside it, as through a dense array. The
strides of the axes outside it come with the call (see `plan/strides.py`), or else are those of an
array at its capacity, as a view such as `cache[:, :n]` has them. Any other array is copied.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from refcomp.ir import Graph
from refcomp.ir.inputs import bind_inputs
from refcomp.ir.lengths import SLICING, check, lengths_of, requirements
from refcomp.ir.sizes import Lengths, at
from refcomp.ir.types import Array, DType, Shape, strides_of
from refcomp.plan import Plan, Slot
from refcomp.plan.strides import outer_axes
from refcomp.runtime import writes
from refcomp.runtime.program import Program

MOST_REMEMBERED = 1024  # sets of input shapes whose lengths are kept worked out


class Placement(NamedTuple):
    """How one array of a call lies in memory."""

    shape: Shape
    dtype: DType
    strides: tuple[int, ...]  # in bytes, of a new array
    span: int  # the elements from its first to its last, gaps included
    is_row_major: bool  # with no gaps
    free: Sequence[int]  # the axes that may have another stride

    @staticmethod
    def of(slot: Slot, lengths: Lengths, free: Sequence[int]) -> Placement:
        shape, dtype = tuple(at(size, lengths) for size in slot.type.shape), slot.type.dtype
        steps = strides_of(shape if free else slot.type.capacity, slot.order)
        span = 0 if 0 in shape else 1 + sum((n - 1) * x for n, x in zip(shape, steps, strict=True))
        dense = strides_of(shape, tuple(range(len(shape))))
        plain = all(n < 2 or a == b for n, a, b in zip(shape, steps, dense, strict=True))
        return Placement(shape, dtype, tuple(x * dtype.itemsize for x in steps), span, plain, free)

    def holds(self, array: Array) -> bool:
        """Whether kernels can use this array, of the right shape and dtype, where it is."""
        flags = array.flags
        if self.is_row_major and (flags.c_contiguous or not self.free):
            return flags.c_contiguous and flags.aligned
        axes = enumerate(zip(self.shape, array.strides, self.strides, strict=True))
        return flags.aligned and all(
            n < 2 or a == b or (axis in self.free and a > 0) for axis, (n, a, b) in axes
        )

    def new_array(self) -> Array:
        if self.is_row_major or not self.span:
            return np.empty(self.shape, self.dtype)
        memory = np.empty(self.span * self.dtype.itemsize, np.uint8)
        return np.ndarray(self.shape, self.dtype, memory, strides=self.strides)

    def with_data(self, array: Array) -> Array:
        if self.holds(array):
            return array
        copy = self.new_array()
        copy[...] = array
        return copy


class Binding(NamedTuple):
    """All that follows from the shapes of a call's inputs."""

    lengths: Lengths
    inputs: list[Placement]
    outputs: list[Placement]
    numbers: list[Array]  # for the plan's slots of lengths
    is_small: bool  # too small to wake other threads for


@functools.lru_cache(MOST_REMEMBERED)
def _boxed(number: int) -> Array:
    return np.array(number, np.int64)


def _is_small(plan: Plan, lengths: Lengths, most: int) -> bool:
    """Whether a call does so few operations. A kernel's work shrinks as its tensors do."""
    total = 0.0
    for nest in plan.nests.values():
        shares = [
            math.prod(at(size, lengths) for size in x.shape) / max(math.prod(x.type.capacity), 1)
            for x in nest.graph.values
        ]
        total += min(shares) * sum(stage.work for stage in nest.stages)
        if total >= most:
            return False
    return True


class DynamicProgram(Program):
    """A program that takes any lengths up to its dimensions' capacities."""

    def __init__(self, source: Graph, *parts: Any) -> None:
        """`source` is the graph before any pass. Its requirements are the interpreter's too."""
        super().__init__(*parts)
        plan = self.plan
        # A composite may slice. Only memory safety is asked of what it became.
        within = [x for x in requirements(plan.graph) if x.op in SLICING]
        self.requirements = needed = [*requirements(source), *within]
        """What the lengths of a call must satisfy, besides their capacities."""

        passed = plan.inputs + plan.outputs
        given = {n: x.stride_of for n, x in enumerate(plan.lengths) if x.stride_of}
        free = {slot for slot, _ in given.values()}
        self._strides = [(n, passed.index(slot), axis) for n, (slot, axis) in given.items()]

        @functools.lru_cache(MOST_REMEMBERED)
        def bind(*shapes: Shape) -> Binding:
            lengths = lengths_of(source_inputs, shapes)
            check(needed, lengths)
            inputs, outputs = (
                [Placement.of(x, lengths, outer_axes(x) if x in free else ()) for x in slots]
                for slots in (plan.inputs, plan.outputs)
            )
            numbers = [_boxed(at(slot.length, lengths)) for slot in plan.lengths]
            is_small = not plan.flow and _is_small(plan, lengths, self.target.wake_work)
            return Binding(lengths, inputs, outputs, numbers, is_small)

        source_inputs, self._bind = source.inputs, bind
        self._dtypes = [slot.type.dtype for slot in plan.inputs]

    def lengths_of(self, arrays: Sequence[Array]) -> Lengths:
        """Those of a call with these inputs. It refuses what the call would."""
        return dict(self._bind(*[array.shape for array in arrays]).lengths)

    def __call__(self, *inputs: Any, out: Any = None) -> Any:
        """Inputs are arrays in order, or one mapping by name. Their shapes give the lengths."""
        arrays: Sequence[Array] = inputs
        are_plain = all(type(x) is np.ndarray for x in inputs)
        if not are_plain or [x.dtype for x in inputs] != self._dtypes:
            arrays = bind_inputs(self.graph.inputs, inputs)
        binding = self._bind(*[array.shape for array in arrays])
        given = None if out is None else self._checked_out(out, binding.outputs)
        targets = writes.writable_arrays(self.graph, self._writes, inputs) if self._writes else {}
        arrays = list(map(Placement.with_data, binding.inputs, arrays))
        results = [
            arrays[self._writes[n]] if n in self._writes else placement.new_array()
            for n, placement in enumerate(binding.outputs)
        ]
        for n, wanted in enumerate(given or ()):  # kernels write straight into `out` if they can
            overlaps = any(np.may_share_memory(wanted, other) for other in (*arrays, *results))
            if n not in self._writes and binding.outputs[n].holds(wanted) and not overlaps:
                results[n] = wanted
        passed, numbers = arrays + results, binding.numbers.copy()
        for n, position, axis in self._strides:
            numbers[n] = _boxed(passed[position].strides[axis] // passed[position].itemsize)
        self._run(passed + numbers, binding.lengths, binding.is_small)
        writes.write_back(targets, results)
        for n, placement in enumerate(binding.outputs):
            if given is not None:
                if given[n] is not results[n]:
                    given[n][...] = results[n]
                results[n] = given[n]
            elif placement.span > 2 * results[n].size and n not in targets:
                results[n] = results[n].copy("K")  # or it would keep its gaps alive
        return results[0] if len(results) == 1 else tuple(results)
