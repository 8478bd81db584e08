"""The `cost` policy: a variable-depth local search, in the style of Kernighan and Lin.

Changing one value's order rarely pays, because it only moves the disagreement next door. Take
`a = -x`, `b = exp(a)` and `c = a + b`, of 256 bytes each. The input `x` is column-major and the
rest start row-major, so one read is slow:

>>> from refcomp.ir import Builder
>>> builder = Builder()
>>> rows, columns = (0, 1), (1, 0)
>>> x = builder.input("x", (8, 8), "float32", order=columns)
>>> a = builder.negative(x)
>>> b = builder.exp(a)
>>> c = builder.add(a, b)
>>> prices, start = Prices(builder.build(c)), {x: columns, a: rows, b: rows, c: rows}
>>> search = Search(prices, dict(start), fixed={x})
>>> search.total
1024.0

Make the three column-major, one by one, and the total rises twice before it falls:

>>> for value in (a, b, c):
...     search.change(value, columns)
...     print(search.total)
1536.0
2048.0
0.0

A search that took only changes that help would never start. So a *move* is a whole chain of them:

1. Meet one unmet preference.
2. Let the change spread to operands and users, along the heaviest edge first, even if the total
   rises. A value that has changed is *locked* for the rest of the move.
3. Keep the changes up to the point where the total was lowest, and undo the others.

>>> search = Search(prices, dict(start), fixed={x})
>>> budget_left = search.improve(budget=100)
>>> search.total, [search.orders[value] for value in (a, b, c)]
(0.0, [(1, 0), (1, 0), (1, 0)])

Going uphill, locking, and keeping the best prefix are how Kernighan-Lin and Fiduccia-Mattheyses
partition a graph. They pick each change by its gain, among all the vertices; this search looks only
at the neighbours of what has changed, and picks by the edge's weight.

The result need not be the optimum. But the search starts from the other policies' answers, and no
move raises the total, so it never costs more than theirs.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator

from refcomp.ir import Graph, Value
from refcomp.ir.types import Order, row_major
from refcomp.layout.forward import first, fixed_layouts, forward, innermost, none
from refcomp.layout.links import carried, has_constraint
from refcomp.layout.orders import Layout, arranged, plainest
from refcomp.layout.prices import Prices, Use, nearest_order

LEAST_BUDGET, BUDGET_PER_NODE = 5000, 20  # in uses priced, which keeps the search linear
PATIENCE = 32  # a move gives up after this many changes without a new lowest total


def cost(graph: Graph) -> dict[Value, Layout]:
    """Kernels state weighted preferences, which flow both ways, and a copy has a price."""
    fixed = fixed_layouts(graph)
    searches = _starting_points(graph, set(fixed))
    budget = LEAST_BUDGET + BUDGET_PER_NODE * len(graph.nodes)
    for search in sorted(searches, key=lambda search: search.total):
        budget = search.improve(budget)
        if search.total == 0:
            break
    best = min(searches, key=lambda search: search.total)
    layouts = {}
    for value, order in best.orders.items():
        spares = best.cost_with_spares(value)[1] if best.costs[value] else ()
        if value in fixed:
            layouts[value] = Layout(fixed[value].order, fixed[value].reason, spares)
        else:
            layouts[value] = Layout(order, _reason(best, value), spares)
    return layouts


def _starting_points(graph: Graph, fixed: set[Value]) -> list[Search]:
    """A search from each different answer of the simple policies, until one costs nothing."""
    prices = Prices(graph)
    searches: list[Search] = []
    for policy in (none, forward, innermost, first):  # `none` leads, so that row-major wins ties
        orders = {v: plainest(v.shape, layout.order) for v, layout in policy(graph).items()}
        if all(orders != search.orders for search in searches):
            searches.append(Search(prices, orders, fixed))
        if searches[-1].total == 0:
            break
    return searches


class Search:
    """An order for every value, with each value's cost and the total kept up to date."""

    def __init__(self, prices: Prices, orders: dict[Value, Order], fixed: set[Value]) -> None:
        self.prices = prices
        self.orders = orders
        self.fixed = fixed  # inputs and pins
        self.spent = 0  # of the budget
        self.costs = {value: self.cost_with_spares(value)[0] for value in orders}
        self.total = sum(self.costs.values())

    def improve(self, budget: int) -> int:
        """Move from every unmet preference until nothing helps. Returns the budget that is left."""
        self.spent = 0
        before = math.inf
        while self.total < before:
            before = self.total
            for value in sorted(self.costs, key=lambda value: -self.costs[value]):
                if not self.costs[value]:
                    continue
                for start, order in self._first_changes(value):
                    if self.spent < budget and self.costs[value]:
                        self._move(start, order, budget)
        return budget - self.spent

    def _first_changes(self, value: Value) -> list[tuple[Value, Order]]:
        """The changes that might lower a value's cost: it gives way, or one of its users does."""
        changes = []
        if preference := self.prices.writes.get(value):
            changes.append((value, nearest_order(value, self.orders[value], preference)))
        for use in self.prices.uses[value]:
            changes.append((value, self.order_for_operand(use)))
            changes.append((use.user.result, self.order_for_user(use)))
        return changes

    def _move(self, start: Value, order: Order, budget: int) -> None:
        """Make one change, let it spread, and keep the best prefix of the changes."""
        arrival = itertools.count(1)  # among edges of one weight, the first to be found goes first
        waiting = [(0.0, 0, start, order)]  # a heap, with the heaviest edge on top
        locked: dict[Value, Order] = {}  # each changed value's old order, oldest change first
        lowest_total, best_prefix = self.total, 0
        while waiting and len(locked) < best_prefix + PATIENCE and self.spent < budget:
            _, _, value, order = heapq.heappop(waiting)
            if value in locked or not self._may_change(value, order):
                continue
            locked[value] = self.orders[value]
            self.change(value, order)
            if self.total < lowest_total:
                lowest_total, best_prefix = self.total, len(locked)
            for weight, neighbour, agreeing in self._neighbours(value):
                heapq.heappush(waiting, (-weight, next(arrival), neighbour, agreeing))
        for value in reversed(list(locked)[best_prefix:]):
            self.change(value, locked[value])

    def _neighbours(self, value: Value) -> Iterator[tuple[float, Value, Order]]:
        """For each edge at a value: its weight, its other end, and the order that would agree."""
        for use in self.prices.reads[value]:
            if not use.fixed:
                yield use.nbytes, use.operand, self.order_for_operand(use)
        for use in self.prices.uses[value]:
            yield use.nbytes, use.user.result, self.order_for_user(use)

    def _may_change(self, value: Value, order: Order) -> bool:
        """A reshape is a view, so some order of its operand must be able to give this one."""
        if value in self.fixed or order == self.orders[value]:
            return False
        reshaped = [use for use in self.prices.reads[value] if use.user.op == "reshape"]
        return all(use.preference(order) is not None for use in reshaped)

    def change(self, value: Value, order: Order) -> None:
        """Give a value another order. Only its own cost and its operands' can differ."""
        self.orders[value] = order
        for touched in (value, *(use.operand for use in self.prices.reads[value])):
            new_cost, _ = self.cost_with_spares(touched)
            self.total += new_cost - self.costs[touched]
            self.costs[touched] = new_cost

    def cost_with_spares(self, value: Value) -> tuple[float, tuple[Order, ...]]:
        """A value's cost once it has every copy that pays for itself, and those copies' orders.

        This is greedy: each order that a user would like is tried once, and kept if it helps.
        """
        uses = self.prices.uses[value]
        self.spent += 1 + len(uses)
        total = self.prices.cost(value, self.orders).total
        spares: tuple[Order, ...] = ()
        if total == 0:
            return total, spares
        wanted = [self.order_for_operand(use) for use in uses if not has_constraint(use.user)]
        for spare in dict.fromkeys(wanted):
            if spare != self.orders[value]:
                self.spent += len(uses)
                with_spare = self.prices.cost(value, self.orders, (*spares, spare)).total
                if with_spare < total:
                    total, spares = with_spare, (*spares, spare)
        return total, spares

    def order_for_operand(self, use: Use) -> Order:
        """Backwards along an edge: the operand's order, changed to suit the user."""
        order = self.orders[use.operand]
        preference = use.preference(self.orders[use.user.result])
        if preference is None or preference.cost(order) == 0:
            return order
        return nearest_order(use.operand, order, preference)

    def order_for_user(self, use: Use) -> Order:
        """Forwards along an edge: the order of the user's result, changed to suit the operand."""
        result = use.user.result
        axes = carried(self.orders[use.operand], use.links)
        return plainest(result.shape, arranged(self.orders[result], axes))


def _reason(search: Search, value: Value) -> str:
    """Whose preference a value's order meets: its own kernel's, an operand's or a user's."""
    prices, order = search.prices, search.orders[value]

    def met(uses: list[Use]) -> list[Use]:
        return [use for use in uses if search.order_for_operand(use) == search.orders[use.operand]]

    suited = [use.user for use in met(prices.uses[value])]
    if value.data is not None:
        if order == row_major(value.ndim) or not suited:
            return "a constant, left as it is"
        return f"a constant, relaid at compile time for {suited[0].name}"
    own = prices.writes.get(value)
    if own and own.inner and arranged(order, own.axes) == order:
        return "its kernel writes this order fastest"
    for use in met(prices.reads[value]):
        if not use.fixed and use.operand.data is None:
            return f"{'follows' if has_constraint(use.user) else 'matches'} {use.operand.name}"
    if suited:
        user = suited[0]
        return f"spares {user.name} a copy" if has_constraint(user) else f"suits {user.name}"
    return "nothing gains from another order"
