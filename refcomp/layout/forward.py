"""Forward propagation: one sweep, in which each result takes the order of one of its operands.

The rules are those of nvFuser's layout propagation. Three policies share them, and differ only in
which operand wins when there is a choice. None of them looks ahead.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from refcomp.ir import Graph, Node, Value
from refcomp.ir.types import Order, row_major
from refcomp.layout.links import across, carried, has_constraint, links_of, long_links
from refcomp.layout.orders import Layout
from refcomp.ops.elementwise import STORED


class Candidate(NamedTuple):
    """An operand's bid: the order that the result would have, and the operand's sizes in it."""

    operand: Value
    order: Order
    sizes: tuple[int, ...]
    """Outermost first, with 1 for a broadcast axis."""


def none(graph: Graph) -> dict[Value, Layout]:
    """Everything is row-major."""
    plain = {v: Layout(row_major(v.ndim), "everything is row-major") for v in graph.values}
    return plain | fixed_layouts(graph)


def first(graph: Graph) -> dict[Value, Layout]:
    """The first operand wins."""
    return propagate(graph, lambda bids: bids[0], "comes first")


def innermost(graph: Graph) -> dict[Value, Layout]:
    """Reading from the inside out, the first to reach a non-broadcast axis wins. Ties go left."""

    def depth(bid: Candidate) -> int:
        return next((i for i, n in enumerate(reversed(bid.sizes)) if n != 1), len(bid.sizes))

    return propagate(graph, lambda bids: min(bids, key=depth), "first reaches a non-broadcast axis")


def forward(graph: Graph) -> dict[Value, Layout]:
    """The operand with the most non-broadcast axes wins. Ties go left."""

    def fewest_ones(bids: Sequence[Candidate]) -> Candidate:
        return min(bids, key=lambda bid: bid.sizes.count(1))

    return propagate(graph, fewest_ones, "has the most non-broadcast axes")


def fixed_layouts(graph: Graph) -> dict[Value, Layout]:
    """What no policy may change."""
    fixed = {value: Layout(graph.order(value), "an input, as given") for value in graph.inputs}
    return fixed | {
        n.result: Layout(n.attrs["order"], "pinned") for n in graph.nodes if n.op in STORED
    }


def propagate(
    graph: Graph, choose: Callable[[Sequence[Candidate]], Candidate], why: str = "was chosen"
) -> dict[Value, Layout]:
    """Apply the shared rules. Where several operands have a preference, `choose` picks one."""
    layouts = fixed_layouts(graph)
    indifferent = set(graph.constants)  # and factories: whatever is made from constants alone
    for value in graph.constants:
        layouts[value] = Layout(row_major(value.ndim), "a constant has no preference")
    for node in graph.nodes:
        if node.result in layouts:
            continue
        # A view has to follow its operand, even one that has no preference.
        asked = [
            i for i, x in enumerate(node.operands) if x not in indifferent or has_constraint(node)
        ]
        bids = [bid for i in asked if (bid := _bid(node, i, layouts[node.operands[i]].order))]
        if len(bids) > 1:
            winner = choose(bids)
            layout = Layout(winner.order, f"follows {winner.operand.name}, which {why}")
        elif bids:
            reason = _FOLLOWING.get(node.op, "follows {}").format(bids[0].operand.name)
            layout = Layout(bids[0].order, reason)
        else:
            reason = _ALONE.get(node.op, "") if node.result.size > 1 else ""
            layout = Layout(row_major(node.result.ndim), reason or "no operand has a preference")
        layouts[node.result] = layout
        if indifferent.issuperset(node.operands):
            indifferent.add(node.result)
    return layouts


_ALONE = {"reshape": "merges axes that are not adjacent", "matmul": "a matmul writes row-major"}
_FOLLOWING = {
    "transpose": "the memory of {}, with its axes renamed",
    "reshape": "the memory of {}, with its axes regrouped",
    "broadcast": "follows {}, with new axes outermost",
}


def _bid(node: Node, index: int, order: Order) -> Candidate | None:
    operand, result, links = node.operands[index], node.result, links_of(node, index)
    if not links and (operand.ndim or node.op in ("take", "pad")):
        return None
    if (
        node.op == "reshape"
        and across(order, long_links(links, operand.shape, result.shape)) is None
    ):
        return None
    old = carried(order, links)
    new = tuple(axis for axis in range(result.ndim) if axis not in old)
    sizes = (1,) * len(new) + tuple(operand.shape[axis] for axis in order)
    return Candidate(operand, new + old, sizes)
