"""A compiled program: a plan, its machine code, and a call that checks its arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from time import perf_counter
from typing import Any, NoReturn

import numpy as np

from refcomp.codegen.kernels import Function, joined_source, source_of_kernel
from refcomp.events import LISTENERS, announce_run
from refcomp.ir import Graph, TensorType
from refcomp.ir.errors import InputError, OutOfRange
from refcomp.ir.inputs import bind_inputs
from refcomp.ir.sizes import Lengths
from refcomp.ir.types import Array, inverse, row_major
from refcomp.layout import Layouts
from refcomp.loops import Target
from refcomp.plan import Arena, Launch, Plan, Slot
from refcomp.runtime import launcher, trips, walkers, writes
from refcomp.runtime.constants import is_in_order, prepare_constants
from refcomp.runtime.explain import explain
from refcomp.runtime.replay import replay
from refcomp.runtime.tables import Workspace

_NOTHING = np.empty(0)


class Program:
    """Call it as `program(*inputs, out=None)`, from any number of threads."""

    def __init__(
        self,
        plan: Plan,
        functions: Mapping[Launch, Function],
        addresses: Mapping[Launch, int],
        layouts: Layouts,
        target: Target,
    ) -> None:
        self.plan = plan
        """Its launches, their dependencies and its memory."""
        self.layouts = layouts
        """Each value's order in memory, with the reason."""
        self.target = target
        self._functions, self._addresses = functions, addresses
        self._shares = any(launch.tasks > 1 or launch.stream for launch in plan.launches)
        self._workers = launcher.workers_for(plan, target)
        self._trips = trips.Trips(plan) if plan.flow else None
        if self._trips is None:
            (launcher.parallel_walker if self._workers > 1 else launcher.serial_walker)()
        self._walk = self._trips.walk if self._trips else launcher.walk
        self._writes = plan.writes
        self._fixed = prepare_constants(plan, functions, self._run_once)
        self._idle: list[Workspace] = []
        plain = all(slot.order == row_major(slot.type.ndim) for slot in plan.inputs)
        self._expected = [(s.type.shape, s.type.dtype) for s in plan.inputs] if plain else None
        self._makers = [_maker(slot) for slot in plan.outputs]

    @property
    def graph(self) -> Graph:
        """The graph as it runs: one node for each kernel."""
        return self.plan.graph

    @property
    def source(self) -> str:
        """The generated kernels, followed by the code that calls them."""
        walker = walkers.PARALLEL if self._shares else walkers.SERIAL
        walker = trips.SOURCE if self._trips else walker
        return f"{joined_source(self._functions) or 'CACHE = False'}\n\n{walker}"

    def kernel_source(self, name: str) -> str:
        """The functions of one kernel, with a note if it shares an earlier kernel's code."""
        if name not in self.plan.nests:
            raise InputError(f"no kernel is named {name}. They are: {', '.join(self.plan.nests)}")
        return source_of_kernel(self.plan, self._functions, name)

    def explain(self) -> str:
        """Every decision: why each kernel ends where it does, its layout, and its schedule."""
        return explain(self.plan, self.layouts, self.target)

    def __call__(self, *inputs: Any, out: Any = None) -> Any:
        """Inputs are arrays in order, or one mapping by name. One in another order is copied."""
        arrays = list(inputs) if self._can_take(inputs) else self._converted(inputs)
        given = None if out is None else self._checked_out(out, self.graph.outputs)
        if given is None:
            results = [make() for make in self._makers]
        else:
            results = self._writable(given, arrays)
        if self._writes:
            targets = writes.writable_arrays(self.plan.graph, self._writes, inputs)
            for output, position in self._writes.items():
                results[output] = arrays[position]
        self._run(arrays + results)
        if self._writes:
            writes.write_back(targets, results)
        if given is not None:
            for wanted, result in zip(given, results, strict=True):
                if wanted is not result:
                    wanted[...] = result
            results = given
        return results[0] if len(results) == 1 else tuple(results)

    def _run(
        self, arrays: Sequence[Array], lengths: Lengths | None = None, is_small: bool = False
    ) -> None:
        """Walk the plan, with an array for each of its inputs and outputs."""
        workers = 1 if is_small else self._workers
        try:
            workspace = self._idle.pop()  # atomic, so no two calls get the same one
        except IndexError:
            workspace = self._workspace()
        try:
            for position, array in enumerate(arrays):
                workspace.arrays[position] = id(array)
            if LISTENERS:
                started = perf_counter()
                announce_run(self, lengths, started)
                failed = self._walk(workspace, workers, launcher.clock_address())
                if not failed:
                    replay(self, self.plan, workspace, started, workers)
            else:
                failed = self._walk(workspace, workers)
            if failed:
                raise _failure(self.plan.launches, workspace)
        finally:
            self._idle.append(workspace)

    def __repr__(self) -> str:
        return f"<Program {self.graph.name}: {len(self.plan.kernels)} kernels>"

    def __deepcopy__(self, memo: Any = None) -> Program:
        return self  # its tables hold addresses, which a copy would leave pointing here

    __copy__ = __deepcopy__

    def __reduce__(self) -> NoReturn:
        raise InputError("machine code cannot be pickled. Send the graph, and compile it there.")

    def _can_take(self, inputs: Sequence[Any]) -> bool:
        """The quick test that most calls pass."""
        if self._expected is None or len(inputs) != len(self._expected):
            return False
        for array, (shape, dtype) in zip(inputs, self._expected, strict=False):
            if type(array) is not np.ndarray or array.shape != shape or array.dtype != dtype:
                return False
            flags = array.flags
            if not (flags.c_contiguous and flags.aligned):
                return False
        return True

    def _converted(self, inputs: Sequence[Any]) -> list[Array]:
        arrays = bind_inputs(self.graph.inputs, inputs)
        return [_in_order(a, slot) for a, slot in zip(arrays, self.plan.inputs, strict=True)]

    def _checked_out(self, out: Any, types: Sequence[Any]) -> list[Array]:
        given = list(out) if isinstance(out, tuple | list) else [out]
        if len(given) != len(self.plan.outputs):
            raise InputError(f"out has {len(given)} arrays for {len(self.plan.outputs)} results")
        for array, name, wanted in zip(given, self.graph.output_names, types, strict=True):
            fits = isinstance(array, np.ndarray) and array.flags.writeable
            if not fits or (array.shape, array.dtype) != (wanted.shape, wanted.dtype):
                raise InputError(
                    f"out for {name} must be a writable NumPy array of {TensorType.of(wanted)}"
                )
        return given

    def _writable(self, given: Sequence[Array], inputs: Sequence[Array]) -> list[Array]:
        """Kernels write straight into `out`, unless its order is wrong or it overlaps something."""
        results: list[Array] = []
        for array, slot, make in zip(given, self.plan.outputs, self._makers, strict=True):
            overlaps = any(np.may_share_memory(array, other) for other in (*inputs, *results))
            results.append(array if is_in_order(array, slot) and not overlaps else make())
        return results

    def _workspace(self) -> Workspace:
        plan, flags = self.plan, self._trips.flags if self._trips else ()
        passed = plan.inputs + plan.outputs + plan.lengths
        return Workspace(
            plan.launches, self._addresses, self._fixed, passed, plan.arena, self._workers, flags
        )

    def _run_once(self, launch: Launch, arrays: Mapping[Slot, Array]) -> None:
        workers = 1 if self._trips else self._workers  # whichever walker is there already
        alone = Workspace([launch], self._addresses, arrays, (), Arena({}, 0, 0), self._workers)
        launcher.walk(alone, workers)  # there is no call yet, so no input, output or loop's flag

    @property
    def constants(self) -> Mapping[Slot, Array]:
        """The memory of each constant and packed slot, as the kernels read it."""
        return self._fixed


def walker_source(plan: Plan, target: Target) -> str:
    """That of the walker which a program of this plan will load."""
    return trips.SOURCE if plan.flow else launcher.walker_source(launcher.workers_for(plan, target))


def _in_order(array: Array, slot: Slot) -> Array:
    if is_in_order(array, slot):
        return array
    return np.array(array.transpose(slot.order), order="C").transpose(inverse(slot.order))


def _maker(slot: Slot) -> Callable[[], Array]:
    """Results are never pooled: the allocator already hands back what the caller has dropped."""
    if slot.kind == "input":  # it is written in place
        return lambda: _NOTHING
    shape, dtype, axes = (
        [slot.type.shape[n] for n in slot.order],
        slot.type.dtype,
        inverse(slot.order),
    )
    if slot.order == row_major(len(shape)):
        return lambda: np.empty(shape, dtype)
    return lambda: np.empty(shape, dtype).transpose(axes)


def _failure(launches: Sequence[Launch], workspace: Workspace) -> OutOfRange:
    """The first failure in the plan's order. Later ones may only be its consequences."""
    error = next(
        OutOfRange(f"{launch.routine.failures[status - 1]} (task {task} of kernel {launch.kernel})")
        for n, launch in enumerate(launches)
        for task, (status, *_) in enumerate(workspace.records(n))
        if status
    )
    workspace.tasks.fill(0)  # the next call may not run this task again
    return error
