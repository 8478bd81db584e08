import copy

import refcomp as rc
from refcomp.course import expect, expect_same, part, showing
from refcomp.course.cases import compile_until, inputs_for, pick
from refcomp.examples import load_example
from refcomp.interpreter import evaluate

FORBIDDEN = ("refcomp.engine.tasks",)


def programs(rng):
    for count in sorted([2] * 60 + [3, 4, 6, 10] * 40):
        names = "abc"[: count - 1]
        yield [
            tuple([name for name in names if rng.random() < chance] for chance in (0.5, 0.4))
            for _ in range(count)
        ]


def spell(tasks):
    return "\n".join(f"task {n} reads {r} and writes {w}" for n, (r, w) in enumerate(tasks))


def conflict(first, second):
    return {*first[1]} & {*second[0], *second[1]} or {*first[0]} & {*second[1]}


def play(board, tasks, rng, run=lambda task: None):
    """Push and finish at random. After each move, exactly the unblocked tasks must be running."""
    unfinished, running, moves, pushed = [], [], [], 0
    text = spell(tasks)
    while pushed < len(tasks) or running:
        pushing = pushed < len(tasks) and (not running or rng.random() < 0.7)
        task = pushed if pushing else pick(rng, running)
        moves.append(f"{'push' if pushing else 'finish'} {task}")
        with showing(f"after {', '.join(moves)}, where", text):
            if pushing:
                pushed += 1
                unfinished.append(task)
                started = [task] if board.push(task, *copy.deepcopy(tasks[task])) else []
            else:
                run(task)
                unfinished.remove(task)
                running.remove(task)
                started = board.finish(task)
                expect(started is not None, "finish must return a list, even an empty one")
            for n in started:
                expect(n in unfinished and n not in running, f"you start task {n} a second time")
                running.append(n)
            for n in unfinished:
                waits = [m for m in unfinished if m < n and conflict(tasks[m], tasks[n])]
                for m in waits:
                    expect(n not in running, f"you start task {n} before task {m} has ended")
                expect(waits or n in running, f"task {n} could start, but you hold it back")


@part("The scoreboard", 4)
def scoreboard(work, rng):
    for tasks in programs(rng):
        play(work.Scoreboard(), tasks, rng)


def really_skipped(tasks, failed):
    ran = []
    with rc.Engine(1) as engine:
        variable = {name: engine.variable() for name in "abc"}
        for n, task in enumerate(tasks):
            reads, writes = ([variable[name] for name in names] for names in task)
            engine.push(lambda n=n: (ran.append(n), 1 / (n - failed)), reads, writes)
        try:
            engine.wait_all()
        except ZeroDivisionError:
            return [n for n in range(len(tasks)) if n not in ran]


@part("Failures", 2)
def failures(work, rng):
    for tasks in programs(rng):
        failed = int(rng.integers(len(tasks)))
        with showing(f"when task {failed} fails, where", spell(tasks)):
            got = sorted(work.skipped(copy.deepcopy(tasks), failed))
            want = really_skipped(tasks, failed)
            expect(got == want, f"you skip {got}, but the engine skips {want}")


def sources(tasks):
    """What each read sees."""
    memory, seen = {}, {}
    for n, (reads, writes) in enumerate(tasks):
        for position, name in enumerate(reads):
            seen[f"read {position} of task {n}"] = memory.get(name, f"the first value of {name}")
        memory |= {name: f"write {position} of task {n}" for position, name in enumerate(writes)}
    return seen


@part("Renaming", 2)
def renaming(work, rng):
    for tasks in programs(rng):
        with showing("given", spell(tasks)):
            renamed = work.rename(copy.deepcopy(tasks))
            with showing("you made", spell(renamed)):
                mine, given = ([(len(r), len(w)) for r, w in t] for t in (renamed, tasks))
                expect(mine == given, "each task must keep its number of reads and of writes")
                for n, (reads, writes) in enumerate(renamed):
                    problem = f"task {n} reads and writes one name: its read comes before its write"
                    expect(set(reads).isdisjoint(writes), problem)
                got = sources(renamed)
                for read, want in sources(tasks).items():
                    expect(got[read] == want, f"{read} sees {got[read]}, not {want}")
                used = set()
                for n, (reads, writes) in enumerate(renamed):
                    used.update(reads)
                    expect(used.isdisjoint(writes), f"task {n} writes to a name already in use")
                    used.update(writes)


@part("Running real kernels", 2)
def pipeline(work, rng):
    graph = compile_until("fuse", load_example("towers", {"x": (64,)}))
    slot, free, tasks = {graph.inputs[0]: "x"}, [], []
    for n, kernel in enumerate(graph.nodes):
        slot[kernel.result] = free.pop() if free else f"buffer{n}"
        tasks.append(([slot[value] for value in kernel.operands], [slot[kernel.result]]))
        free += [slot[value] for value in kernel.operands if graph.users[value][-1] is kernel]
    (x,) = inputs_for(graph, rng)
    memory = {}

    def run(task):
        reads, (written,) = tasks[task]
        memory[written] = evaluate(graph.nodes[task], [memory[name] for name in reads])

    for _ in range(10):
        memory["x"] = x
        play(work.Scoreboard(), tasks, rng, run)
        expect_same(memory[slot[graph.outputs[0]]], rc.interpret(graph, x))
