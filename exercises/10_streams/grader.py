from dataclasses import replace

import refcomp as rc
from refcomp.course import expect, expect_same, part, showing
from refcomp.course.cases import compile_until, inputs_for, pick, random_graphs
from refcomp.course.references import list_schedule
from refcomp.examples import load_example
from refcomp.streams import assign_streams, simulate
from refcomp.streams.timeline import dependencies

FORBIDDEN = ("refcomp.streams", "refcomp.course.references")


def cases(rng, sizes, each):
    for graph in random_graphs(rng, ("add", "tanh"), sizes=sizes, each=each):
        waits = dependencies(graph)
        durations = {name: pick(rng, (1, 2, 3, 5, 9)) for name in waits}
        yield graph, waits, durations, f"waits = {waits}\ndurations = {durations}"


def expect_entries(got, want):
    expect(isinstance(got, dict), f"it returned {got!r:.60}, not a dict")
    for name, value in want.items():
        expect(got.get(name) == value, f"you gave {name} {got.get(name)}, but it should be {value}")


@part("A timeline", 2)
def timeline(work, rng):
    for graph, waits, durations, text in cases(rng, range(1, 9), 15):
        spans = simulate(graph, durations).parallel
        with showing("given", text):
            want = {name: (int(span.start), int(span.end)) for name, span in spans.items()}
            expect_entries(work.timeline(waits, durations), want)


@part("Slack", 3)
def slack(work, rng):
    for graph, waits, durations, text in cases(rng, range(1, 9), 15):
        total, want = simulate(graph, durations).critical_time, {}
        for name in waits:  # a huge delay shows in full, less the slack
            late = simulate(graph, durations | {name: durations[name] + 1000}).critical_time
            want[name] = int(total + 1000 - late)
        with showing("given", text):
            expect_entries(work.slack(waits, durations), want)


def scheduler_of(work):
    return lambda graph, count, times: work.schedule(dependencies(graph), dict(times), count)


def spell(plan):
    lines = {stream: [] for stream in sorted(plan.stream.values())}
    for name, span in plan.timeline.items():
        lines[plan.stream[name]].append(f"{name} {span.start:g}-{span.end:g}")
    return "\n".join(f"  stream {stream}: {', '.join(ops)}" for stream, ops in lines.items())


@part("List scheduling", 3)
def scheduling(work, rng):
    results = []
    for graph, _, durations, text in cases(rng, (2, 3, 4, 6, 10, 14, 18), 30):
        count = pick(rng, (2, 3))
        with showing(f"given {count} streams and", text):
            plan = assign_streams(graph, count, durations, scheduler_of(work))
            other = assign_streams(graph, count, durations, list_schedule)
            mine, ours = plan.predicted, other.predicted
            problem = f"yours takes {mine:g}:\n{spell(plan)}\n{ours:g} is possible:\n{spell(other)}"
            expect(mine <= 1.5 * ours, problem)
        results.append((mine, ours, f"given {count} streams and\n{text}\n{problem}"))
    over = sum(mine for mine, _, _ in results) / sum(ours for _, ours, _ in results) - 1
    with showing("for example", next((t for mine, ours, t in results if mine > ours), "")):
        expect(over <= 0.02, f"in all, your schedules take {over:.1%} longer than ours")


@part("Your scheduler in the compiler", 2)
def pipeline(work, rng):
    graph = load_example("towers", {"x": (64,)})
    plan = compile_until("plan", graph, streams=2, scheduler=scheduler_of(work))
    spans = plan.streams.timeline
    share = plan.streams.predicted / sum(span.duration for span in spans.values())
    expect(share <= 0.7, f"two streams take {share:.0%} of the time of one; 70% is the limit")
    kernels = sorted(plan.graph.nodes, key=lambda kernel: spans[kernel.name].start)
    inputs = inputs_for(graph, rng)
    got = rc.interpret(replace(plan.graph, nodes=kernels), *inputs)
    expect_same(got, rc.interpret(graph, *inputs), tolerance=1e-4)
