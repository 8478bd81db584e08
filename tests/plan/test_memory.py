import random
from itertools import combinations, product

import pytest

import refcomp as rc
from refcomp.plan import Arena, Lifetime, memory, plan_memory
from refcomp.streams import SCHEDULERS, assign_streams
from tests.streams.graphs import random_graph


def one_stream(launches):
    return [[i - 1] if i else [] for i in range(launches)]


def problem(graph, plan):
    step = {name: i for i, name in enumerate(plan.order)}
    buffers = [
        Lifetime(n.name, n.result.type.nbytes, [step[u.name] for u in (n, *graph.users[n.result])])
        for n in graph.nodes
    ]
    return buffers, [[step[other] for other in plan.after[name]] for name in plan.order]


def assert_safe(buffers, after, arena):
    before = []
    for waits in after:
        before.append(set(waits).union(*(before[j] for j in waits)))
    at = arena.offsets
    assert all(at[b.name] % 64 == 0 and at[b.name] + b.nbytes <= arena.size for b in buffers)
    for a, b in combinations(buffers, 2):
        if max(at[a.name], at[b.name]) < min(at[a.name] + a.nbytes, at[b.name] + b.nbytes):
            pairs = list(product(a.steps, b.steps))
            assert all(i in before[j] for i, j in pairs) or all(j in before[i] for i, j in pairs)
    live = [
        sum(b.nbytes for b in buffers if b.steps and min(b.steps) <= i <= max(b.steps))
        for i in range(len(after))
    ]
    assert arena.peak_live == max(live) <= arena.size


@pytest.fixture(params=["packed", "recycled"])
def either_way(request, monkeypatch):
    if request.param == "recycled":
        monkeypatch.setattr(memory, "MOST_PAIRS", -1)


def test_bytes_are_shared_only_across_a_wait(either_way):
    buffers = [Lifetime("a", 64, [0]), Lifetime("b", 64, [2])]
    assert plan_memory(buffers, [[], [0], [1]]).size == 64
    assert plan_memory(buffers, [[], [], [1]]).size == 128


def test_each_of_two_streams_reuses_its_own(either_way):
    buffers = [Lifetime(f"b{i}", 64, [i, i + 2]) for i in range(100)]
    assert plan_memory(buffers, [[i - 2] if i > 1 else [] for i in range(102)]).size == 4 * 64


def test_buffers_that_can_be_live_together_never_overlap(either_way):
    for seed in range(300):
        rng = random.Random(seed)
        launches = rng.randint(1, 25)
        after = [
            rng.choices(range(i)[-4:], k=rng.randint(0, 3)) if i else [] for i in range(launches)
        ]
        buffers = []
        for i in range(rng.randint(1, 25)):
            window = range(launches)[rng.randrange(launches) :][: rng.choice([2, 30])]
            size = rng.choice([0, 1, 64, 65, rng.randrange(2000)])
            buffers.append(Lifetime(f"b{i}", size, rng.choices(window, k=rng.randint(0, 3))))
        assert_safe(buffers, after, plan_memory(buffers, after))


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_scheduled_graphs_are_safe(scheduler, either_way):
    for seed in range(30):
        graph, ms = random_graph(seed)
        buffers, after = problem(graph, assign_streams(graph, 3, ms, scheduler))
        assert_safe(buffers, after, plan_memory(buffers, after))


def test_a_long_chain_needs_two_buffers():
    buffers = [Lifetime(f"b{i}", 640, (i, i + 1)) for i in range(20_000)]
    arena = plan_memory(buffers, one_stream(20_001))
    assert arena.size == arena.peak_live == 1280


def test_nothing_to_plan():
    assert plan_memory([], []) == Arena({}, 0, 0)


@pytest.mark.parametrize(
    ("buffers", "after", "message"),
    [
        ([Lifetime("a", 1, [0])] * 2, [[]], "two buffers"),
        ([Lifetime("a", -1, [0])], [[]], "negative"),
        ([Lifetime("a", 1, [1])], [[]], "launch 1"),
        ([], [[0]], "not an earlier"),
    ],
)
def test_a_bad_problem_is_refused(buffers, after, message):
    with pytest.raises(rc.InputError, match=message):
        plan_memory(buffers, after)


@pytest.mark.extras
@pytest.mark.parametrize(
    ("model", "shapes"),
    [("resnet18", {"image": (1, 3, 224, 224)}), ("minilm", {"input_ids": (1, 128)})],
)
def test_real_networks_come_close_to_their_peak(model, shapes):
    from refcomp.examples import pretrained

    graph = rc.load(getattr(pretrained, f"{model}_path")(), shapes=shapes)
    buffers, after = problem(graph, assign_streams(graph, 1, {}))
    arena = plan_memory(buffers, after)
    assert_safe(buffers, after, arena)
    assert arena.size <= 1.15 * arena.peak_live
