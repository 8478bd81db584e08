"""The `cost` policy: start from the cheapest simple answer, and improve it by floods.

Changing one value's order rarely pays, because it only moves the disagreement next door. So a move
grants one unmet wish and lets the change spread, to operands and to users, along the heaviest
disagreement first. It then keeps the changes up to the point where the total was lowest. The total
never rises, so the answer is never dearer than that of another policy.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator

from refcomp.ir import Graph, Value
from refcomp.ir.types import Order, row_major
from refcomp.layout.forward import first, fixed_layouts, forward, innermost, none
from refcomp.layout.links import carried, insists
from refcomp.layout.orders import Layout, arranged, plainest
from refcomp.layout.prices import Prices, Use, granted

LEAST_BUDGET, BUDGET_PER_NODE = 5000, 20  # in uses priced, which keeps the search linear
PATIENCE = 32  # a flood gives up after this many changes without a new lowest total


def cost(graph: Graph) -> dict[Value, Layout]:
    """Kernels state weighted preferences, which flow both ways, and a copy has a price."""
    prices, fixed = Prices(graph), fixed_layouts(graph)
    starts: list[Search] = []
    for policy in (none, forward, innermost, first):  # `none` leads, so that row-major wins ties
        orders = {v: plainest(v.shape, layout.order) for v, layout in policy(graph).items()}
        if all(orders != start.orders for start in starts):
            starts.append(Search(prices, orders, set(fixed)))
        if starts[-1].total == 0:
            break
    budget = LEAST_BUDGET + BUDGET_PER_NODE * len(graph.nodes)
    for search in sorted(starts, key=lambda search: search.total):
        budget = search.improve(budget)
        if search.total == 0:
            break
    best = min(starts, key=lambda search: search.total)
    return {
        v: Layout(
            fixed[v].order if v in fixed else order,
            fixed[v].reason if v in fixed else best.reason(v),
            best.cheapest(v)[1] if best.bills[v] else (),
        )
        for v, order in best.orders.items()
    }


class Search:
    """An order for every value, with the bills kept up to date as it changes."""

    def __init__(self, prices: Prices, orders: dict[Value, Order], fixed: set[Value]) -> None:
        self.prices, self.orders, self.fixed, self.spent = prices, orders, fixed, 0
        self.bills = {value: self.cheapest(value)[0] for value in orders}
        self.total = sum(self.bills.values())

    def cheapest(self, value: Value) -> tuple[float, tuple[Order, ...]]:
        """A value's bill once it has every copy that pays for itself, and those copies."""
        uses, order = self.prices.uses[value], self.orders[value]
        self.spent += 1 + len(uses)
        total, spares = self.prices.bill(value, self.orders).total, tuple[Order, ...]()
        if total:
            for spare in dict.fromkeys(self._asked(use) for use in uses if not insists(use.user)):
                if spare != order:
                    self.spent += len(uses)
                    trial = self.prices.bill(value, self.orders, (*spares, spare)).total
                    if trial < total:
                        total, spares = trial, (*spares, spare)
        return total, spares

    def improve(self, budget: int) -> int:
        """Flood from every unmet wish until nothing helps. Returns what is left of the budget."""
        self.spent, before = 0, math.inf
        while self.total < before:
            before = self.total
            for value in sorted(self.bills, key=lambda value: -self.bills[value]):
                for seed, order in list(self._seeds(value)) if self.bills[value] else ():
                    if self.spent < budget and self.bills[value]:
                        self._flood(seed, order, budget)
        return budget - self.spent

    def _seeds(self, value: Value) -> Iterator[tuple[Value, Order]]:
        """The changes that might lower a value's bill: it gives way, or one of its users does."""
        if value in self.prices.writes:
            yield value, granted(value, self.orders[value], self.prices.writes[value])
        for use in self.prices.uses[value]:
            yield value, self._asked(use)
            yield use.user.result, self._offered(use)

    def _flood(self, seed: Value, order: Order, budget: int) -> None:
        arrival = itertools.count(1)
        waiting = [(0.0, 0, seed, order)]
        old: dict[Value, Order] = {}
        lowest, keep = self.total, 0
        while waiting and len(old) < keep + PATIENCE and self.spent < budget:
            _, _, value, order = heapq.heappop(waiting)
            if value in old or not self._may_take(value, order):
                continue
            old[value] = self.orders[value]
            self._change(value, order)
            if self.total < lowest:
                lowest, keep = self.total, len(old)
            for use in self.prices.reads[value]:
                if not use.fixed:
                    heapq.heappush(
                        waiting, (-use.nbytes, next(arrival), use.operand, self._asked(use))
                    )
            for use in self.prices.uses[value]:
                heapq.heappush(
                    waiting, (-use.nbytes, next(arrival), use.user.result, self._offered(use))
                )
        for value in reversed(list(old)[keep:]):
            self._change(value, old[value])

    def _may_take(self, value: Value, order: Order) -> bool:
        if value in self.fixed or order == self.orders[value]:
            return False
        return all(use.wish(order) for use in self.prices.reads[value] if use.user.op == "reshape")

    def _change(self, value: Value, order: Order) -> None:
        self.orders[value] = order
        for touched in (value, *(use.operand for use in self.prices.reads[value])):
            bill = self.cheapest(touched)[0]
            self.total += bill - self.bills[touched]
            self.bills[touched] = bill

    def _asked(self, use: Use) -> Order:
        """Backwards: the operand's order, changed to suit this user."""
        order, wish = self.orders[use.operand], use.wish(self.orders[use.user.result])
        return granted(use.operand, order, wish) if wish and wish.waste(order) else order

    def _offered(self, use: Use) -> Order:
        """Forwards: the user's order, changed to suit this operand."""
        result = use.user.result
        axes = carried(self.orders[use.operand], use.links)
        return plainest(result.shape, arranged(self.orders[result], axes))

    def reason(self, value: Value) -> str:
        """Whose wish the order meets."""
        order, own = self.orders[value], self.prices.writes.get(value)

        def met(uses: list[Use]) -> list[Use]:
            return [use for use in uses if self._asked(use) == self.orders[use.operand]]

        users = met(self.prices.uses[value])
        if value.data is not None:
            if order == row_major(value.ndim) or not users:
                return "a constant, left as it is"
            return f"a constant, relaid at compile time for {users[0].user.name}"
        if own and own.inner and own.axes == tuple(axis for axis in order if axis in own.axes):
            return "its kernel writes this order fastest"
        for use in met(self.prices.reads[value]):
            if not use.fixed and use.operand.data is None:
                return f"{'follows' if insists(use.user) else 'matches'} {use.operand.name}"
        if users:
            user = users[0].user
            return f"spares {user.name} a copy" if insists(user) else f"suits {user.name}"
        return "nothing gains from another order"
