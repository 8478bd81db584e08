import itertools
import random

import numpy as np
import pytest

import refcomp as rc
from refcomp.bench import walkthrough
from refcomp.loops import Cost, Target, lower
from refcomp.loops.emit import cache_model
from refcomp.loops.emit.cost import count_points
from refcomp.loops.index import Index


def nest_of(function, *shapes, dtype="float32"):
    return lower(rc.trace(function, *(np.zeros(shape, dtype) for shape in shapes)))


def matmul(rows, terms, columns):
    return nest_of(lambda a, b: a @ b, (rows, terms), (terms, columns))


def tiled(nest, height, width):
    nest = nest.split("i", height).split("j", width)
    nest = nest.reorder("j_outer", "i_outer", "k", "i_inner", "j_inner")
    return nest.unroll("i_inner").vectorize("j_inner").accumulate("k")


def instructions(nest, target=None):
    cost = nest.cost(target)
    return cost.arithmetic, cost.loads, cost.stores


def test_a_total_stays_in_a_register_only_when_its_loop_is_innermost():
    assert instructions(matmul(5, 7, 3)) == (105, 2 * 105, 15)
    assert instructions(matmul(5, 7, 3).reorder("k", "j")) == (105, 3 * 105, 105 + 15)


def test_iterations_past_the_edge_are_not_counted():
    nest = matmul(5, 7, 3).split("i", 2).split("k", 4).split("k_inner", 3)
    assert instructions(nest.fuse("i_outer", "i_inner", "j").split("i_outer_i_inner_j", 4)) == (
        instructions(matmul(5, 7, 3))
    )


def test_a_vector_counts_once_for_each_register():
    nest = nest_of(np.negative, (35,)).split("i", 16).vectorize("i_inner")
    assert instructions(nest, Target(lanes=8)) == (5, 5, 5)
    assert instructions(nest, Target(lanes=16)) == (3, 3, 3)
    doubles = nest_of(np.negative, (32,), dtype="float64").vectorize("i")
    assert instructions(doubles) == (8, 8, 8)


def test_lanes_that_are_not_adjacent_move_one_at_a_time():
    assert instructions(nest_of(lambda x: -x[::2], (16,)).vectorize("i")) == (1, 8, 1)


def test_a_register_tile_shares_its_loads_until_it_spills():
    nest = tiled(matmul(6, 10, 16), 6, 16)
    assert instructions(nest) == (12 * 10, (6 + 2) * 10, 12)
    assert instructions(nest, Target(registers=11)) == (120, 80 + 120 + 12, 12 + 120 + 12)


def test_packing_a_constant_is_free():
    weights = np.ones((7, 3), "f4")
    constant = nest_of(lambda a: a @ weights, (5, 7))
    packed = constant.pack(constant.stages[0].loads[1].buffer.name)
    assert instructions(packed) == instructions(constant) == (105, 210, 15)
    assert instructions(matmul(5, 7, 3).pack("b")) == (105, 210 + 21, 15 + 21)


def test_the_busiest_thread_sets_the_cycles():
    nest = matmul(5, 8, 8)
    alone = nest.cost()
    assert alone == Cost(320, 640, 40, alone.misses, 480 + 40 + 4 * alone.misses)
    assert nest.cost(Target(threads=4)) == nest.parallel("i").cost() == alone
    assert nest.parallel("i").cost(Target(threads=4)).cycles == alone.cycles * 2 // 5
    assert (alone + alone).loads == 1280


def test_the_cache_misses_once_for_each_line_unless_it_walks_down_columns():
    nest, small = nest_of(np.negative, (128, 128)), Target(l1_bytes=4096)
    assert nest.cost(small).misses == 2 * 128 * 128 // 16
    assert nest.reorder("j", "i").cost(small).misses == 2 * 128 * 128
    assert nest.reorder("j", "i").cost(Target(l1_bytes=1 << 20)).misses == 2 * 128 * 128 // 16


def test_rows_that_are_a_power_of_two_apart_share_a_set():
    def misses(width):
        return nest_of(lambda x: x[:, :16].sum(axis=0), (64, width)).cost().misses

    assert (misses(1024), misses(1040)) == (64 * 16 + 1, 64 + 1)


@pytest.mark.parametrize("schedule", [lambda n: n.reorder("k", "j"), lambda n: tiled(n, 2, 8)])
def test_a_sample_says_so_and_is_close(schedule, monkeypatch):
    nest, target = schedule(matmul(47, 101, 67)), Target(l1_bytes=8192)
    monkeypatch.setattr(cache_model, "BUDGET", 40_000)
    sample = nest.cost(target)
    monkeypatch.setattr(cache_model, "BUDGET", 10**7)
    whole = nest.cost(target)
    assert "(sampled)" in str(sample) and not whole.sampled
    assert sample.misses == pytest.approx(whole.misses, rel=0.2)


def test_each_step_of_the_walkthrough_lowers_the_cost():
    cycles = [nest.cost(Target(threads=2)).cycles for nest in walkthrough.schedules().values()]
    assert all(before > after for before, after in itertools.pairwise(cycles))
    assert cycles[0] > 30 * cycles[-1]


def test_count_points_agrees_with_counting_them():
    rng = random.Random(0)
    for _ in range(200):
        extents = {name: rng.randint(2, 6) for name in "abcd"}

        def term(extents=extents):
            name = rng.choice("abcd")
            x = Index.var(name, extents[name])
            return rng.choice([x, x, x // 2, x % 3]) * rng.randint(-3, 3)

        conditions = [term() + term() + rng.randint(-2, 6) for _ in range(rng.randint(0, 3))]
        points = (dict(zip(extents, p, strict=True)) for p in np.ndindex(*extents.values()))
        inside = sum(all(c.at(point) >= 0 for c in conditions) for point in points)
        assert count_points(extents, conditions) == inside


def test_an_empty_result_costs_nothing():
    assert nest_of(np.negative, (0, 3)).cost() == Cost()
