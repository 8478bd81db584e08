import random

import numpy as np

from refcomp.engine.regions import Regions
from tests.capped import run_capped


def test_a_search_finds_just_the_live_regions_that_overlap():
    rng, memory, regions, live = random.Random(0), np.zeros(5000, np.uint8), Regions(), {}
    for _ in range(2000):
        low = rng.randrange(4000)
        high = low + rng.choice([1, 2, 7, 8, 9, 63, 64, 65, 1000])
        live[low, high], found = regions.find(memory[low:high])
        assert set(found) == {live[a, b] for a, b in live if a < high and low < b}
        del found
        if rng.random() < 0.7:
            del live[rng.choice(list(live))]


def test_tasks_on_rows_cost_no_more_behind_a_task_on_the_whole_array():
    printed = run_capped("""
        import sys, threading, numpy as np, refcomp as rc

        def lines_to_push(behind_whole, most=float("inf")):
            data, gate, lines = np.zeros((8000, 16)), threading.Event(), 0

            def count(frame, event, arg):
                nonlocal lines
                lines += 1
                assert lines < most
                return count

            with rc.Engine(workers=1) as engine:
                engine.push(gate.wait, writes=[data] if behind_whole else [])
                fill = engine.wrap(np.ndarray.fill)
                sys.settrace(count)
                try:
                    for n, row in enumerate(data):
                        fill(row, n)
                finally:
                    sys.settrace(None)
                    gate.set()
            assert (data.T == np.arange(8000)).all()
            return lines

        alone = lines_to_push(False)
        print(lines_to_push(True, most=2 * alone) / alone)
    """)
    assert float(printed) < 1.3
