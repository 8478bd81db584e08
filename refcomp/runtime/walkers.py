"""The native code that walks a plan, so that a call crosses from Python only once.

There are two walkers, each compiled once and shared by every program. They are kept as source, so
that they go through the kernel cache and appear in `program.source`. (Loops have a third, in
`trips.py`.)

The parallel one opens a single `prange` for the whole run. Its workers never meet at a barrier,
which would deadlock whenever OpenMP gave fewer threads than were asked for. They *claim* tasks
instead, and a worker only ever waits for a task that another worker is already running. One worker
alone would therefore finish the plan. The same loop runs streams: a worker looks at its own stream
first, and helps with another when its own has nothing ready.
"""

from __future__ import annotations

from refcomp.runtime.tables import COLUMNS

SHARED = f'''\
from numba import njit

from refcomp.codegen.intrinsics.system import call_kernel, data_of, read_clock

# The columns of `launches`, which has a row for each launch, and of `tasks`.
{COLUMNS}
TABLES = "int64[:, ::1], int64[:, ::1], int64[::1], int64[:, ::1], int64[::1]"


@njit(inline="always")
def bind_arrays(args, holes, arrays):
    """Put the addresses of this call's inputs and outputs into the kernels' argument lists."""
    for hole in range(len(holes)):
        args[holes[hole, 0]] = data_of(arrays[holes[hole, 1]]) + holes[hole, 2]


@njit(inline="always")
def run_task(launch, task_id, tasks, args, worker, clock):
    """Every task gets the same kernel, and finds its own slice from task_id and num_tasks."""
    task = launch[FIRST_TASK] + task_id
    if clock:
        tasks[task, WORKER], tasks[task, START] = worker, read_clock(clock)
    kernel, num_tasks = launch[KERNEL_ADDRESS], launch[NUM_TASKS]
    status = call_kernel(args, launch[FIRST_ARG], kernel, task_id, num_tasks)
    tasks[task, STATUS] = status
    if clock:
        tasks[task, END] = read_clock(clock)
    return status
'''

SERIAL = f"""\
{SHARED}

@njit(f"int64({{TABLES}}, int64)", nogil=True, error_model="numpy", cache=CACHE)
def run_in_order(launches, tasks, args, holes, arrays, clock):
    bind_arrays(args, holes, arrays)
    for n in range(len(launches)):
        for task_id in range(launches[n, NUM_TASKS]):
            if run_task(launches[n], task_id, tasks, args, 0, clock):
                return 1
    return 0
"""

WORKER = f"""\
{SHARED}

from numba import int64, prange

from refcomp.codegen.intrinsics.system import call_address, increment, observe

SPINS = 4000  # idle rounds before a worker offers its core to whichever thread it is waiting for


@njit(inline="always")
def is_ready(launch, launches, waits, ended):
    for wait in range(launch[FIRST_WAIT], launch[FIRST_WAIT] + launch[NUM_WAITS]):
        if observe(ended, waits[wait]) < launches[waits[wait], NUM_TASKS]:
            return False
    return True


@njit(inline="always")
def follows_failure(launch, waits, failed):
    # Its operands would be garbage, which must not reach an array that the caller keeps.
    for wait in range(launch[FIRST_WAIT], launch[FIRST_WAIT] + launch[NUM_WAITS]):
        if observe(failed, waits[wait]):
            return True
    return False


@njit(error_model="numpy")
def work(worker, all_heads, launches, tasks, args, waits, claimed, ended, clock, pause):
    heads = all_heads[worker]  # for each stream, the next launch that this worker will look at
    for stream in range(len(heads)):
        heads[stream] = all_heads[-1, stream]
    idle, streams_left, failed = 0, len(heads), ended[len(launches) :]
    while streams_left:
        idle += 1
        for turn in range(len(heads)):
            stream = (worker + turn) % len(heads)
            n = heads[stream]
            if n >= 0 and is_ready(launches[n], launches, waits, ended):
                launch = launches[n]
                # Starting at its own share, a worker gets the same rows in kernel after kernel.
                first = worker * launch[NUM_TASKS] // (len(all_heads) - 1)
                for offset in range(launch[NUM_TASKS]):
                    task_id = (first + offset) % launch[NUM_TASKS]
                    if increment(claimed, launch[FIRST_TASK] + task_id) == 0:
                        skip = follows_failure(launch, waits, failed)
                        if skip or run_task(launch, task_id, tasks, args, worker, clock):
                            increment(failed, n)
                        increment(ended, n)
                heads[stream], idle = launch[NEXT_ON_STREAM], 0
                streams_left -= heads[stream] < 0
                break
        if idle > SPINS:
            call_address(pause)
"""

PARALLEL = f"""\
{WORKER}

@njit(
    f"int64({{TABLES}}, int64, int64[::1], int64[:, ::1], int64[::1], int64)",
    parallel=True,
    nogil=True,
    error_model="numpy",
    cache=CACHE,
)
def launcher(launches, tasks, args, holes, arrays, clock, waits, heads, counters, pause):
    bind_arrays(args, holes, arrays)
    for n in range(len(counters)):
        counters[n] = 0
    claimed, ended = counters[: len(tasks)], counters[len(tasks) :]
    for worker in prange(len(heads) - 1):
        work(int64(worker), heads, launches, tasks, args, waits, claimed, ended, clock, pause)
    for task in range(len(tasks)):
        if tasks[task, STATUS]:
            return 1
    return 0
"""
