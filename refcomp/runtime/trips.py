"""The walker for plans with loops. Their trips run in native code.

The plan's flow becomes a *script*, as a compiler turns `while` into jumps:

    0  run launch 0
    1  if the flag is false, go to 5
    2  run launch 1
    3  run launch 2
    4  go to 1

One thread, the *leader*, follows the script. For a launch of several tasks it posts a *ticket*, a
number that only ever rises. The leader and any helper threads then claim each task by raising its
counter to the ticket, so the counters need no reset between trips, and a helper that is late claims
nothing. The leader waits only for tasks that are running, and alone it would finish the plan.

Every few hundredths of a second the leader returns to Python, which can then see Ctrl-C.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from refcomp.codegen.cache import load_module
from refcomp.loops.stage import Stage
from refcomp.plan import Plan
from refcomp.plan.flow import Flow, Repeat
from refcomp.runtime import launcher, pool, walkers
from refcomp.runtime.tables import Workspace

WORK_PER_VISIT = 200_000_000  # operations between two returns to Python
WORK_PER_LINE = 100  # what a line itself takes, in the same unit
RUN, TEST, JUMP = range(3)
FAILED = -1
OVER, CLAIMED = 1, 16

SOURCE = f"""\
{walkers.SHARED}

from refcomp.codegen.intrinsics.system import call_address, increment, observe, raise_to, read_flag

RUN, TEST, JUMP = range(3)
ACTION, SUBJECT, TARGET, WORK = range(4)  # the columns of `script`
TICKET, OVER, ENDED, CLAIMED = 0, {OVER}, 8, {CLAIMED}  # where each is in `board`
SPINS, TABLE = 4000, "int64[:, ::1]"
OPTIONS = dict(nogil=True, error_model="numpy", cache=CACHE)


@njit(error_model="numpy")
def claim_tasks(worker, ticket, launches, tasks, args, board, clock):
    launch = launches[ticket % len(launches)]
    for offset in range(launch[NUM_TASKS]):
        task_id = (worker + offset) % launch[NUM_TASKS]
        if raise_to(board, CLAIMED + task_id, ticket) < ticket:
            run_task(launch, task_id, tasks, args, worker, clock)
            increment(board, ENDED)


@njit("void(int64, int64[:, ::1], int64[:, ::1], int64[::1], int64[::1], int64, int64)", **OPTIONS)
def help_out(worker, launches, tasks, args, board, clock, pause):
    served, idle = 0, 0
    while not observe(board, OVER):
        ticket, idle = observe(board, TICKET), idle + 1
        if ticket != served:
            claim_tasks(worker, ticket, launches, tasks, args, board, clock)
            served, idle = ticket, 0
        if idle > SPINS:
            call_address(pause)


@njit(f"int64({{TABLES}}, int64, {{TABLE}}, int64, int64[::1], {{TABLE}}, int64)", **OPTIONS)
def lead(launches, tasks, args, holes, arrays, clock, script, line, board, totals, pause):
    # Follow the script for a while. The result is the next line, or -1 if a task has failed.
    bind_arrays(args, holes, arrays)
    work = 0
    while line < len(script) and work < {WORK_PER_VISIT}:
        action, n, target = script[line, ACTION], script[line, SUBJECT], script[line, TARGET]
        work += script[line, WORK]
        line += 1
        if action == JUMP or (action == TEST and not read_flag(args[n])):
            line = target
        elif action == RUN:
            first, count = launches[n, FIRST_TASK], launches[n, NUM_TASKS]
            if count == 1:
                run_task(launches[n], 0, tasks, args, 0, clock)
            else:
                ticket = (board[TICKET] // len(launches) + 1) * len(launches) + n
                all_ended, idle = observe(board, ENDED) + count, 0
                raise_to(board, TICKET, ticket)
                claim_tasks(0, ticket, launches, tasks, args, board, clock)
                while observe(board, ENDED) < all_ended:
                    idle += 1
                    if idle > SPINS:
                        call_address(pause)
            for task in range(first, first + count):
                if tasks[task, STATUS]:
                    return -1
                if clock:
                    totals[task, 0] += 1
                    totals[task, 1] += tasks[task, END] - tasks[task, START]
    return line
"""


@functools.cache
def walker() -> Any:
    return load_module(SOURCE)


class Trips:
    """A plan's script. `walk` takes the place of `launcher.walk`."""

    def __init__(self, plan: Plan) -> None:
        self.flags: list[Any] = []
        """The slot of each loop's flag. A workspace puts their addresses at the end of `args`."""
        self._plan, self._rows = plan, list[list[int]]()
        self._add(plan.flow)
        self._script = np.array(self._rows, np.int64)
        self._script[self._script[:, 0] == TEST, 1] -= len(self.flags)
        self._board_size = CLAIMED + max(launch.tasks for launch in plan.launches)
        self._lead, self._pause = walker().lead, launcher.pause_address()

    def _add(self, flow: Flow) -> None:
        for part in flow:
            if isinstance(part, Repeat):
                test, start = [TEST, len(self.flags), 0, WORK_PER_LINE], len(self._rows)
                self.flags.append(part.flag)
                self._rows.append(test)
                self._add(part.body)
                self._rows.append([JUMP, 0, start, WORK_PER_LINE])
                test[2] = len(self._rows)
            else:
                stages = self._plan.nests[self._plan.launches[part].kernel].stages
                self._rows.append([RUN, part, 0, WORK_PER_LINE + sum(map(_work, stages))])

    def walk(self, w: Workspace, workers: int, clock: int = 0) -> bool:
        board = np.zeros(self._board_size, np.int64)  # this call's own: a helper may wake late
        tables = w.launches, w.tasks, w.args, w.holes, w.arrays, clock, self._script
        if clock:
            w.totals.fill(0)
        line = 0
        try:
            for worker in range(1, workers):
                shared = w.launches, w.tasks, w.args, board, clock, self._pause
                pool.helpers().put(functools.partial(walker().help_out, worker, *shared))
            while 0 <= line < len(self._script):
                line = self._lead(*tables, line, board, w.totals, self._pause)
        finally:
            board[OVER] = 1
        return line == FAILED


def _work(stage: Stage) -> int:
    return min(stage.work * (64 if stage.sorts else 1), WORK_PER_VISIT)
