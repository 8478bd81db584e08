"""The true optimum of the cost model, by trying every order and every set of copies.

`python -m tests.layout.exhaustive` measures each policy's distance from it, for docs/layout.md.
"""

import itertools
import math

from refcomp import layout
from refcomp.ir.types import row_major
from refcomp.layout.forward import fixed_layouts
from refcomp.layout.orders import plainest
from refcomp.layout.prices import Prices
from tests.layout.graphs import random_graph


def small_graph(seed):
    return random_graph(seed, steps=6, rank=3)[0]


def optimum(graph):
    prices, fixed = Prices(graph), fixed_layouts(graph)
    every = {
        v: sorted({plainest(v.shape, o) for o in itertools.permutations(row_major(v.ndim))})
        for v in graph.values
    }
    orders, known = {}, {}

    def cost(value):
        key = value, orders[value], *(orders[use.user.result] for use in prices.uses[value])
        if key not in known:
            counts = range(len(prices.uses[value]) + 1)
            sets = [s for n in counts for s in itertools.combinations(every[value], n)]
            known[key] = min(prices.cost(value, orders, spares).total for spares in sets)
        return known[key]

    def best(remaining, paid, bound):
        """Users come first, so a value's cost is final as soon as it has an order."""
        if not remaining or paid >= bound:
            return min(paid, bound)
        value = remaining[-1]
        for order in [fixed[value].order] if value in fixed else every[value]:
            orders[value] = order
            bound = best(remaining[:-1], paid + cost(value), bound)
        return bound

    return math.ceil(best(graph.values, 0, math.inf))


if __name__ == "__main__":
    graphs = [small_graph(seed) for seed in range(1000)]
    least = [optimum(graph) for graph in graphs]
    for policy in layout.POLICIES:
        costs = [layout.infer(graph, policy).cost for graph in graphs]
        pairs = list(zip(costs, least, strict=True))
        print(
            f"{policy:10} optimal on {sum(a == b for a, b in pairs)} of {len(pairs)};",
            f"total {sum(costs) / sum(least):.3f} x the optimum;",
            f"worst {max(a / b for a, b in pairs if b):.2f} x;",
            f"missed a free layout {sum(a > b == 0 for a, b in pairs)} times",
        )
