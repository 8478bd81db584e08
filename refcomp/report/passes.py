"""The explorer's view of the passes: each one's graph, and what differs from the graph before.

Names survive passes, so to compare two graphs is to compare the statements that have the same name.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from refcomp.ir import Graph, Node, lookup
from refcomp.ir.bodies import all_graphs, is_control
from refcomp.ir.lengths import written
from refcomp.ir.types import TupleType
from refcomp.profiler.footprints import computation, parts
from refcomp.report.boxes import Box, boxes_of
from refcomp.report.placement import place, shorten
from refcomp.report.pseudocode import statement

ABOUT = {
    "input": ("input", "The graph as it was traced or loaded."),
    "pins": ("pins", "Each pinned value is given the order that you asked for."),
    "decompose": ("decompose", "Composite ops, such as softmax, become their formulas."),
    "fold_constants": ("fold", "Ops whose operands are all constants are computed now."),
    "simplify": ("simplify", "Ops that do nothing go, and small powers become products."),
    "eliminate_common_subexpressions": ("CSE", "An op that repeats an earlier one is dropped."),
    "eliminate_dead_code": ("DCE", "Ops that no output depends on are dropped."),
    "control": ("control", "A scan becomes a loop with a counter, and a branch two loops."),
    "joins": ("joins", "A join of many parts becomes a chain of updates."),
    "layout": ("layout", "Each value gets an order in memory, with copies where they pay."),
    "in_place": ("in place", "A value is copied if it is needed after a write or a loop takes it."),
    "bodies": ("bodies", "Each loop's body gets its layout, and writes its carries in place."),
    "fuse": ("fuse", "Ops are grouped into kernels, so that values stay out of memory."),
}


def describe_passes(passes: Sequence[tuple[str, Graph]]) -> dict[str, Any]:
    """Most boxes and drawings are the same from pass to pass, so each is stored once."""
    boxes: dict[str, int] = {}
    drawings: dict[Any, int] = {}
    described, before = [], None
    for name, graph in passes:
        own = describe_boxes(graph)
        title, about = ABOUT.get(name, (name, "A pass of your own."))
        described.append(
            {
                "name": name,
                "title": title,
                "about": about,
                "ops": _count(name, graph),
                "boxes": [boxes.setdefault(json.dumps(box), len(boxes)) for box in own],
                "drawing": drawings.setdefault(place(graph), len(drawings)),
                "changes": changes(before, graph) if before else {},
            }
        )
        before = graph
    return {
        "passes": described,
        "boxes": [json.loads(box) for box in boxes],
        "drawings": [asdict(drawing) for drawing in drawings],
    }


def changes(before: Graph, after: Graph) -> dict[str, str]:
    """For each op that differs, by name: `added`, `changed`, `fused` or `removed`."""
    old, new = ({x.name: _text(x) for x in boxes_of(g) if x.node} for g in (before, after))
    inside = {box.prefix + x.name for box in boxes_of(after) if box.node for x in parts(box.node)}
    found = {
        name: "changed" if name in old else "added" for name in new if new[name] != old.get(name)
    }
    return found | {
        name: "fused" if name in inside else "removed" for name in old if name not in new
    }


def describe_boxes(graph: Graph) -> list[dict[str, Any]]:
    """What is written in each box, and said when it is chosen."""
    outputs, described = set(graph.outputs), []
    for box in boxes_of(graph):
        label = _label(box.node) if box.node else box.kind
        is_result = box.value in outputs and not box.within
        is_tuple = isinstance(box.value.type, TupleType)
        described.append(
            {
                "name": box.name,
                "short": shorten(box.name, 30),
                "label": label if len(label) <= 18 else f"{label[:17]}…",
                "type": str(box.value.type),
                "shape": None if is_tuple else written(box.value.shape),
                "role": "output" if is_result else "op" if box.node else "input",
                "within": box.within,
                "text": _text(box),
                "origins": box.node.origins if box.node else (),
            }
        )
    return described


def _count(stage: str, graph: Graph) -> int:
    """Its ops, with those in bodies. After fusion, its kernels."""
    nodes = [node for each in all_graphs(graph) for node in each.nodes]
    return sum(stage != "fuse" or not is_control(node) for node in nodes)


def _text(box: Box) -> str:
    """A kernel is shown as the statements of its body."""
    if box.node is None:
        return f"{box.name}: {box.value.type}"
    home = box.node.attrs["body"] if box.node.op == "kernel" else box.graph
    return "\n".join(statement(home, x, lambda name: box.prefix + name) for x in parts(box.node))


def _label(node: Node) -> str:
    """A kernel goes by the op that does most of its arithmetic, or else by its update."""

    def weight(op: Node) -> tuple[int, bool]:
        return computation(op), lookup(op.op).family == "update"

    main, *others = sorted(parts(node), key=weight, reverse=True) or [node]
    op = main.op.removeprefix("array.").removeprefix("control.")
    return f"{op} +{len(others)}" if others else op
