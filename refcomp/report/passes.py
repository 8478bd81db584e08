"""The explorer's view of the passes: each one's graph, and what differs from the graph before.

Names survive passes, so to compare two graphs is to compare the statements that have the same name.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from refcomp.ir import Graph, Node
from refcomp.profiler.footprints import computation, parts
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
    "layout": ("layout", "Each value gets an order in memory, with copies where they pay."),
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
                "ops": len(graph.nodes),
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
    old, new = _statements(before), _statements(after)
    inside = {inner.name for node in after.nodes for inner in parts(node)}
    found = {
        name: "changed" if name in old else "added" for name in new if new[name] != old.get(name)
    }
    return found | {
        name: "fused" if name in inside else "removed" for name in old if name not in new
    }


def describe_boxes(graph: Graph) -> list[dict[str, Any]]:
    """What is written in each box, and said when it is chosen. The inputs come first."""
    texts, outputs = _statements(graph), set(graph.outputs)
    inputs = [(v, "input", f"{v.name}: {v.type}", ()) for v in graph.inputs]
    nodes = [(x.result, _label(x), texts[x.name], x.origins) for x in graph.nodes]
    return [
        {
            "name": value.name,
            "short": shorten(value.name, 30),
            "label": label if len(label) <= 18 else f"{label[:17]}…",
            "type": str(value.type),
            "role": "output" if value in outputs else "op" if value in graph.producers else "input",
            "text": text,
            "origins": origins,
        }
        for value, label, text, origins in [*inputs, *nodes]
    ]


def _statements(graph: Graph) -> Mapping[str, str]:
    """A kernel is shown as the statements of its body."""
    return {
        node.name: "\n".join(statement(_home(node, graph), x) for x in parts(node))
        for node in graph.nodes
    }


def _label(node: Node) -> str:
    """A kernel goes by the op that does most of its arithmetic."""
    main, *others = sorted(parts(node), key=computation, reverse=True) or [node]
    return f"{main.op} +{len(others)}" if others else main.op


def _home(node: Node, graph: Graph) -> Graph:
    return node.attrs["body"] if node.op == "kernel" else graph
