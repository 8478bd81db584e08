"""Inference changes nothing. It runs a policy, works out the copies, and counts the cost.

A policy is a function from a graph to a `Layout` for each value. Whichever one ran, the same
prices judge its answer, so that policies can be compared.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import TypeAlias

from refcomp.ir import Graph, Value
from refcomp.ir.errors import InputError
from refcomp.ir.types import Order, row_major
from refcomp.layout.forward import first, fixed_layouts, forward, innermost, none
from refcomp.layout.links import has_constraint
from refcomp.layout.orders import Layout, as_order, plainest
from refcomp.layout.prices import Prices, Use
from refcomp.layout.search import cost
from refcomp.ops.elementwise import STORED

Policy: TypeAlias = Callable[[Graph], Mapping[Value, Layout]]
POLICIES: Mapping[str, Policy] = MappingProxyType(
    {policy.__name__: policy for policy in (none, first, innermost, forward, cost)}
)


@dataclass(frozen=True)
class Copy:
    """`value`, stored again in `order` for the nodes named in `users`."""

    value: str
    order: Order
    users: tuple[str, ...]
    nbytes: int
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Layouts(Mapping[str, Layout]):
    """Each value's layout, by name, with the copies that they need and the counted cost."""

    _layouts: Mapping[str, Layout]
    copies: tuple[Copy, ...]
    cost: int

    @property
    def bytes_moved(self) -> int:
        """The total size of the copies."""
        return sum(copy.nbytes for copy in self.copies)

    def __getitem__(self, key: str | Value) -> Layout:
        return self._layouts[key.name if isinstance(key, Value) else key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._layouts)

    def __len__(self) -> int:
        return len(self._layouts)

    def __repr__(self) -> str:
        rows = [("value", "order", "reason")]
        rows += [(name, str(layout.order), layout.reason) for name, layout in self.items()]
        rows += [(f"copy of {copy.value}", str(copy.order), copy.reason) for copy in self.copies]
        names, orders = (max(len(row[column]) for row in rows) for column in (0, 1))
        lines = [f"{name:{names}}  {order:{orders}}  {reason}" for name, order, reason in rows]
        totals = (
            f"copies: {len(self.copies)}, bytes moved: {self.bytes_moved:,}, cost: {self.cost:,}"
        )
        return "\n".join([*lines, totals])


def infer(graph: Graph, policy: str | Policy = "cost") -> Layouts:
    """An order and a reason for every value. `policy` is a name in `POLICIES`, or a function."""
    layouts, prices = _run(policy, graph), Prices(graph)
    orders = {value: layout.order for value, layout in layouts.items()}
    total, copies = 0.0, []
    for value, layout in layouts.items():
        own = prices.cost(value, orders, layout.spares)
        if own.total == math.inf:
            raise InputError(
                f"the layout policy gave a reshape of {value.name} an order that no view of it can "
                "have: the axes that a reshape splits must stay adjacent and in order"
            )
        total += own.total
        shared: dict[tuple[Order, str], list[Use]] = {}
        for use, order in own.copied:
            pin = use.user.name if use.user.op in STORED else ""  # a pin shares no copy
            shared.setdefault((order, pin), []).append(use)
        for (order, _), uses in shared.items():
            users = tuple(dict.fromkeys(use.user.name for use in uses))
            copies.append(Copy(value.name, order, users, value.type.nbytes, _why(uses)))
    by_name = {value.name: layout for value, layout in layouts.items()}
    return Layouts(by_name, tuple(copies), math.ceil(total))


def _run(policy: str | Policy, graph: Graph) -> dict[Value, Layout]:
    """A policy's answer, checked and completed. Inputs and pins keep their orders regardless."""
    function = POLICIES.get(policy) if isinstance(policy, str) else policy
    if not callable(function):
        raise InputError(f"unknown layout policy {policy!r}; use one of {', '.join(POLICIES)}")
    chosen, fixed, layouts = function(graph), fixed_layouts(graph), {}
    if function in POLICIES.values():
        return {value: chosen[value] for value in graph.values}
    if not isinstance(chosen, Mapping) or not all(
        key in graph.users and isinstance(layout, Layout) for key, layout in chosen.items()
    ):
        raise InputError("a layout policy must return a mapping from the graph's Values to Layouts")
    for value in graph.values:
        layout = chosen.get(value, Layout(row_major(value.ndim), "the policy did not say"))
        order, *spares = (
            as_order(o, value.ndim, value.name) for o in (layout.order, *layout.spares)
        )
        layout = fixed.get(value) or Layout(order, layout.reason)
        layouts[value] = replace(layout, spares=tuple(plainest(value.shape, o) for o in spares))
    return layouts


def _why(uses: list[Use]) -> str:
    node = next((use.user for use in uses if has_constraint(use.user)), None)
    if node is None:
        return (
            f"cheaper than strided reads in {', '.join(dict.fromkeys(u.user.name for u in uses))}"
        )
    if node.op in STORED:
        return f"{node.name} is pinned to another order"
    return f"{node.name} cannot get its order from a {node.op} alone"
