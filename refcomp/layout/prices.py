"""The cost model: what a choice of orders wastes, compared with every kernel having its way.

Any kernel can read and write any order, so an order only changes speed. A kernel's vectors run
along its result's innermost axis. An operand with another innermost axis is read lane by lane,
which is slow, while a difference among the outer axes only makes the runs shorter. A copy ends
such waste, at a price of its own. The unit is the time that it takes to stream one byte.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from refcomp.ir import Graph, Node, Value, lookup
from refcomp.ir.types import Order, row_major
from refcomp.layout.links import Links, across, insists, links_of, long_links
from refcomp.layout.orders import arranged, channels_last, long_axes, plainest
from refcomp.ops.elementwise import STORED

LANE_BY_LANE = 4.0  # for each byte that is read across the innermost axis
SHORT_RUNS = 0.25  # for each byte that is read with only the outer axes out of order
COPY = 2.0  # for each byte copied: a read and a write, besides the waste of that read
STRONG, MILD = 1 / 2, 1 / 128  # for each arithmetic operation of a kernel that is denied its wish


class Wish(NamedTuple):
    """Some long axes in the order wanted, and the waste if the innermost or another is not."""

    axes: Order
    inner: float
    outer: float

    def waste(self, order: Order) -> float:
        found = tuple([axis for axis in order if axis in self.axes])
        return 0 if found == self.axes else self.outer if found[-1] == self.axes[-1] else self.inner


class Use(NamedTuple):
    """One operand of one node. Its wish is `fixed`, or follows the result's order along `links`."""

    user: Node
    operand: Value
    links: Links
    nbytes: float
    fixed: Wish | None = None

    def wish(self, result: Order) -> Wish | None:
        """None if no order of the operand would suit."""
        if self.fixed:
            return self.fixed
        axes = across(result, self.links, True)
        if axes is None:
            return None
        last = long_axes(self.user.result.shape, result)[-1]
        # An operand that lacks the innermost axis gives one element to a whole vector.
        inner = LANE_BY_LANE if any(last in new for _, new in self.links) else SHORT_RUNS
        return Wish(axes, inner * self.nbytes, SHORT_RUNS * self.nbytes)


class Bill(NamedTuple):
    """What one value costs, and which of its uses read a copy, in which order."""

    total: float
    copied: list[tuple[Use, Order]]


class Prices:
    """The wishes of a graph's kernels. The cost of a layout is the sum of its values' bills."""

    def __init__(self, graph: Graph) -> None:
        self.writes = {n.result: wish for n in graph.nodes if (wish := _wish_to_write(n))}
        self.uses: dict[Value, list[Use]] = {value: [] for value in graph.values}
        self.reads: dict[Value, list[Use]] = {value: [] for value in graph.values}
        uniform = {n.result for n in graph.nodes if n.op == "broadcast" and n.operands[0].size == 1}
        for node in graph.nodes:
            for index, operand in enumerate(node.operands):
                if operand not in uniform and (use := _use(node, index)):
                    self.uses[operand].append(use)
                    self.reads[node.result].append(use)

    def bill(
        self, value: Value, orders: Mapping[Value, Order], spares: Iterable[Order] = ()
    ) -> Bill:
        """Each use reads the value or a copy of it, whichever wastes least."""
        order = orders[value]
        total = self.writes[value].waste(order) if value in self.writes else 0
        unmet = []
        for use in self.uses[value]:
            if (wish := use.wish(orders[use.user.result])) is None:
                total += math.inf if use.user.op == "reshape" else LANE_BY_LANE * use.nbytes
            elif wish.waste(order):
                unmet.append((use, wish))
        if not unmet or value.data is not None:  # a constant is stored once, and never copied
            return Bill(total + sum(wish.waste(order) for _, wish in unmet), [])
        copied, copies = [], dict.fromkeys(spares)
        for use, wish in unmet:
            if insists(use.user):
                wanted = granted(value, order, wish)
                copied.append((use, wanted))
                if use.user.op in STORED:  # a pin is itself the copy, and only its users see it
                    total += copy_price(value, order, wanted)
                else:
                    copies[wanted] = None
        for use, wish in unmet:
            if not insists(use.user):
                best = min([order, *copies], key=wish.waste)
                total += wish.waste(best)
                copied += [(use, best)] * (best != order)
        made = {wanted for use, wanted in copied if use.user.op not in STORED}
        return Bill(total + sum(copy_price(value, order, wanted) for wanted in made), copied)


def granted(value: Value, order: Order, wish: Wish) -> Order:
    """The nearest order that meets a wish."""
    return plainest(value.shape, arranged(order, wish.axes))


def copy_price(value: Value, old: Order, new: Order) -> float:
    reading = Wish(long_axes(value.shape, new), LANE_BY_LANE, SHORT_RUNS).waste(old)
    return (COPY + reading) * value.type.nbytes


def _wish_to_write(node: Node) -> Wish | None:
    op, result = lookup(node.op), node.result
    if node.op == "matmul":
        return _last_axis_innermost(result, STRONG * op.work(node))
    if node.op == "conv" or op.family == "window":
        weight = STRONG * op.work(node) if node.op == "conv" else SHORT_RUNS * op.work(node)
        axes = long_axes(result.shape, channels_last(result.ndim))
        return Wish(axes, weight, min(weight, SHORT_RUNS * result.type.nbytes))
    return None


def _last_axis_innermost(value: Value, weight: float) -> Wish:
    return Wish(long_axes(value.shape, row_major(value.ndim)), weight * (value.shape[-1] != 1), 0)


def _use(node: Node, index: int) -> Use | None:
    """None where the operand's order cannot matter."""
    op, operand, result = lookup(node.op), node.operands[index], node.result
    if operand.ndim < 2 and node.op != "reshape":  # splitting one axis still decides an order
        return None
    if op.family == "contraction":
        if index == 1:
            return None  # the kernel packs it, from any order
        weight = MILD * op.work(node)
        image = Wish(long_axes(operand.shape, channels_last(operand.ndim)), weight, 0)
        return Use(
            node,
            operand,
            (),
            weight,
            image if node.op == "conv" else _last_axis_innermost(operand, weight),
        )
    links = long_links(links_of(node, index), operand.shape, result.shape)
    if result.size == 0 or sum(len(old) + len(new) for old, new in links) < 3:
        return None  # one long axis has only one order
    reads = op.work(node) if op.family == "window" else result.size
    reads = operand.size if node.op == "concatenate" else reads
    return Use(node, operand, links, reads * operand.dtype.itemsize)
