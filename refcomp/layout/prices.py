"""A cost model over layout preferences: the time that a choice of orders wastes.

Any kernel can read and write any order, so an order only changes speed. A kernel's vectors run
along its result's innermost axis. An operand with another innermost axis is read lane by lane,
which is slow, while a difference among the outer axes only makes the runs shorter.

- A *preference* is the order in which a kernel would like a value, with the cost of any other.
- A *constraint* is a preference that must be met, by a copy if need be. A view has one, since it
  moves nothing and so cannot rearrange what it reads.
- A value's *cost* is that of the unmet preferences about it, plus that of its copies. A layout's
  cost is the sum over its values. The unit is the time that it takes to stream one byte.

Take an `x` of 256 bytes that is column-major, `(1, 0)`, and two kernels that read it:

>>> from refcomp.ir import Builder
>>> builder = Builder()
>>> x = builder.input("x", (8, 8), "float32", order=(1, 0))
>>> a, b = builder.exp(x), builder.tanh(x)
>>> prices = Prices(builder.build(a, b))

If both write column-major too, nothing is wasted. Each one that writes row-major reads `x` lane by
lane, for 4 * 256:

>>> rows, columns = (0, 1), (1, 0)
>>> prices.cost(x, {x: columns, a: columns, b: columns}).total
0.0
>>> prices.cost(x, {x: columns, a: rows, b: columns}).total
1024.0
>>> prices.cost(x, {x: columns, a: rows, b: rows}).total
2048.0

A row-major copy of `x` makes that slow read once, and costs 2 * 256 besides. So it does not pay for
one such kernel, but it does for two:

>>> prices.cost(x, {x: columns, a: rows, b: rows}, spares=[rows]).total
1536.0

This file only counts. `search` looks for the orders, and the spare copies, that cost least.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from refcomp.ir import Graph, Node, Value, lookup
from refcomp.ir.types import Order, row_major
from refcomp.layout.links import Links, across, has_constraint, links_of, long_links
from refcomp.layout.orders import arranged, channels_last, long_axes, plainest
from refcomp.ops.elementwise import STORED

LANE_BY_LANE = 4.0  # for each byte that is read across the innermost axis
SHORT_RUNS = 0.25  # for each byte that is read with only the outer axes out of order
COPY = 2.0  # for each byte copied: a read and a write, besides the waste of that read
# For each arithmetic operation of a matmul or a convolution whose preference is not met:
STRONG = 1 / 2  # about its result
MILD = 1 / 128  # about its left operand


class Preference(NamedTuple):
    """Some long axes in the order wanted, and what it costs to find them in another.

    >>> preference = Preference(axes=(0, 1, 2), inner=400, outer=25)
    >>> [preference.cost(order) for order in [(0, 1, 2), (1, 0, 2), (0, 2, 1)]]
    [0, 25, 400]
    """

    axes: Order
    inner: float  # the cost if the wrong one of them is innermost
    outer: float  # the cost if only the others are out of order

    def cost(self, order: Order) -> float:
        found = tuple([axis for axis in order if axis in self.axes])
        if found == self.axes:
            return 0
        return self.outer if found[-1] == self.axes[-1] else self.inner


class Use(NamedTuple):
    """One operand of one node: an edge of the graph, whose two ends may disagree on an order."""

    user: Node
    operand: Value
    links: Links
    nbytes: float  # how much is read, and so how heavily a disagreement weighs
    fixed: Preference | None = None  # for a user whose preference ignores its result's order

    def preference(self, result: Order) -> Preference | None:
        """How the user would like the operand, if its result has this order.

        None if no order of the operand would suit.
        """
        if self.fixed:
            return self.fixed
        axes = across(result, self.links, backwards=True)
        if axes is None:
            return None
        innermost = long_axes(self.user.result.shape, result)[-1]
        # An operand that lacks the innermost axis gives one element to a whole vector.
        has_innermost = any(innermost in new for _, new in self.links)
        per_byte = LANE_BY_LANE if has_innermost else SHORT_RUNS
        return Preference(axes, per_byte * self.nbytes, SHORT_RUNS * self.nbytes)


class ValueCost(NamedTuple):
    """What one value costs, and which of its uses read a copy, in which order."""

    total: float
    copied: list[tuple[Use, Order]]


class Prices:
    """The preferences of a graph's kernels, indexed by value.

    `writes[v]` is how the kernel that makes `v` likes to write it, if it cares. `uses[v]` are the
    edges that leave `v`, and `reads[v]` those that enter the node that makes it.
    """

    def __init__(self, graph: Graph) -> None:
        self.writes: dict[Value, Preference] = {}
        self.uses: dict[Value, list[Use]] = {value: [] for value in graph.values}
        self.reads: dict[Value, list[Use]] = {value: [] for value in graph.values}
        # One number, repeated, reads the same in every order.
        uniform = {n.result for n in graph.nodes if n.op == "broadcast" and n.operands[0].size == 1}
        for node in graph.nodes:
            if preference := _preference_for_result(node):
                self.writes[node.result] = preference
            for index, operand in enumerate(node.operands):
                if operand not in uniform and (use := _use(node, index)):
                    self.uses[operand].append(use)
                    self.reads[node.result].append(use)

    def cost(
        self, value: Value, orders: Mapping[Value, Order], spares: Iterable[Order] = ()
    ) -> ValueCost:
        """The cost of writing a value and of all its uses.

        `spares` are orders in which it may be copied by choice. One that nobody reads is free.
        """
        order = orders[value]
        total = 0.0
        if value in self.writes:
            total += self.writes[value].cost(order)
        unmet = []
        for use in self.uses[value]:
            preference = use.preference(orders[use.user.result])
            if preference is None:  # no copy would help, and a view cannot just read slowly
                total += math.inf if use.user.op == "reshape" else LANE_BY_LANE * use.nbytes
            elif preference.cost(order):
                unmet.append((use, preference))
        if not unmet or value.data is not None:  # a constant is stored once, and never copied
            return ValueCost(total + sum(preference.cost(order) for _, preference in unmet), [])
        reading, copied = _choose_sources(value, order, unmet, spares)
        return ValueCost(total + reading + _cost_of_copies(value, order, copied), copied)


def _choose_sources(
    value: Value, order: Order, unmet: list[tuple[Use, Preference]], spares: Iterable[Order]
) -> tuple[float, list[tuple[Use, Order]]]:
    """What each use reads: the value or a copy. Returns the reads' cost, and who reads a copy.

    A constraint forces a copy. The other uses then take whichever suits them best: the value
    itself, a spare, or a forced copy.
    """
    copied, available = [], [order, *spares]
    for use, preference in unmet:
        if has_constraint(use.user):
            forced = nearest_order(value, order, preference)
            copied.append((use, forced))
            if use.user.op not in STORED:  # a pin is itself the copy, and only its users see it
                available.append(forced)
    total = 0.0
    for use, preference in unmet:
        if not has_constraint(use.user):
            best = min(available, key=preference.cost)
            total += preference.cost(best)
            if best != order:
                copied.append((use, best))
    return total, copied


def _cost_of_copies(value: Value, order: Order, copied: list[tuple[Use, Order]]) -> float:
    """Uses that read the same order share one copy, but each pin makes its own."""
    pinned = [new for use, new in copied if use.user.op in STORED]
    shared = {new for use, new in copied if use.user.op not in STORED}
    return sum(copy_cost(value, order, new) for new in [*pinned, *shared])


def copy_cost(value: Value, old: Order, new: Order) -> float:
    """A copy is a kernel like any other: it writes `new`, and would like to read that too."""
    reading = Preference(long_axes(value.shape, new), LANE_BY_LANE, SHORT_RUNS).cost(old)
    return (COPY + reading) * value.type.nbytes


def nearest_order(value: Value, order: Order, preference: Preference) -> Order:
    """`order`, changed only as far as it takes to meet a preference."""
    return plainest(value.shape, arranged(order, preference.axes))


def _preference_for_result(node: Node) -> Preference | None:
    """A matmul's vectors run best along its columns, a convolution's or a pool's along channels."""
    op, result = lookup(node.op), node.result
    if node.op == "matmul":
        return _last_axis_innermost(result, STRONG * op.work(node))
    if node.op == "conv" or op.family == "window":
        weight = (SHORT_RUNS if _slides(node) else STRONG) * op.work(node)
        axes = long_axes(result.shape, channels_last(result.ndim))
        return Preference(axes, weight, min(weight, SHORT_RUNS * result.type.nbytes))
    return None


def _slides(node: Node) -> bool:
    """A pool or a depthwise convolution reads its image in vectors, as it writes its result."""
    if node.op == "conv":
        return bool(1 < node.attrs["groups"] == node.operands[0].shape[1] == node.result.shape[1])
    return lookup(node.op).family == "window"


def _last_axis_innermost(value: Value, weight: float) -> Preference:
    axes = long_axes(value.shape, row_major(value.ndim))
    if value.shape[-1] == 1:  # no vector can run along it, wherever it stands
        return Preference(axes, 0, 0)
    return Preference(axes, weight, 0)


def _use(node: Node, index: int) -> Use | None:
    """The edge from one operand to a node. None where the operand's order cannot matter."""
    operand, result = node.operands[index], node.result
    if operand.ndim < 2 and node.op != "reshape":  # splitting one axis still decides an order
        return None
    if lookup(node.op).family == "contraction" and (index == 1 or not _slides(node)):
        # The kernel packs its right operand, from any order.
        return None if index == 1 else _use_by_contraction(node, operand)
    links = long_links(links_of(node, index), operand.shape, result.shape)
    if result.size == 0 or sum(len(old) + len(new) for old, new in links) < 3:
        return None  # one long axis has only one order
    return Use(node, operand, links, _elements_read(node, operand) * operand.dtype.itemsize)


def _use_by_contraction(node: Node, operand: Value) -> Use:
    """It likes the axis that it sums over innermost, whatever the order of its result."""
    weight = MILD * lookup(node.op).work(node)
    if node.op == "conv":
        preference = Preference(long_axes(operand.shape, channels_last(operand.ndim)), weight, 0)
    else:
        preference = _last_axis_innermost(operand, weight)
    return Use(node, operand, (), weight, preference)


def _elements_read(node: Node, operand: Value) -> int:
    op = lookup(node.op)
    if node.op == "concatenate" or op.family == "update":
        return operand.size
    if _slides(node):
        return op.work(node)
    return node.result.size
