"""The explorer: one HTML file, holding its own style, script and data, so that it works offline.

Python works out what to show and writes it as JSON. The script in `assets/` draws that, and puts
users' text into the page only as text nodes, so that no name can become markup.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from html import escape
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, Any

from refcomp.ir import Graph
from refcomp.ir.bodies import all_graphs, straightened
from refcomp.ir.errors import InputError
from refcomp.ir.lengths import longest
from refcomp.ops.control import WHILE_LOOP
from refcomp.profiler import Peaks, Profile
from refcomp.profiler.footprints import parts
from refcomp.report import placement
from refcomp.report.passes import describe_passes
from refcomp.report.timing import describe_times
from refcomp.runtime.explain import describe_tasks, launches_by_kernel, schedule_code, why_its_order
from refcomp.runtime.explain_flow import MemoryFacts, loop_facts, why_it_ends

if TYPE_CHECKING:
    from refcomp.runtime.program import Program

SCRIPTS = ("common.js", "graph.js", "inspector.js", "charts.js", "main.js")


def explorer(subject: Profile | Program | Graph, peaks: Peaks | None = None) -> str:
    """The page for a profile, a Program or a graph. `peaks` draws the roofline's roofs."""
    profile = subject if isinstance(subject, Profile) else None
    source = profile.source if profile else subject
    program: Any = source if hasattr(source, "plan") else None
    if program:
        passes = (profile and profile.passes) or [("fuse", program.graph)]
    elif isinstance(source, Graph):
        passes = [("input", source)]
    elif profile:
        passes = []  # an engine's, or one from a file
    else:
        raise InputError(
            f"the explorer shows a profile, a Program or a graph, not a {type(subject).__name__}"
        )
    return page(passes, program, profile, peaks)


def page(
    passes: Sequence[tuple[str, Graph]],
    program: Program | None = None,
    profile: Profile | None = None,
    peaks: Peaks | None = None,
) -> str:
    times = describe_times(profile) if profile else None
    data = {
        "title": times["name"] if times else passes[-1][1].name,
        "dims": list(longest(passes[0][1].dims).items()) if passes else [],
        "box": [placement.WIDTH, placement.HEIGHT],
        "untangled": placement.has_library(),
        **describe_passes(passes),
        **(_decisions(program) if program else {"kernels": {}, "repeats": {}, "orders": {}}),
        "times": times,
        "peaks": peaks and asdict(peaks),
    }
    return Template(_asset("page.html")).substitute(
        title=escape(data["title"]),
        style=_asset("page.css"),
        script="\n".join(map(_asset, SCRIPTS)),
        # With no `<` in it, nothing in the data can end the script element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _decisions(program: Program) -> dict[str, Any]:
    """What `explain()` prints, with each kernel's loops and code."""
    plan, layouts = program.plan, program.layouts
    launches, memory = launches_by_kernel(plan), MemoryFacts(plan, layouts)
    kernels, loops = {}, {}
    orders = {name: (str(x.order), x.reason) for name, x in layouts.items()}
    for graph in all_graphs(plan.graph):
        for node in graph.nodes:
            if node.op == WHILE_LOOP:
                inside = straightened(node.attrs["body"]).nodes
                facts = [fact for fact in loop_facts(node) if fact[0] != "from"]
                loops[node.name] = {"facts": facts, "kernels": [x.name for x in inside]}
            if node.op != "kernel":
                continue
            nest = plan.nests[node.name]
            kernels[node.name] = {
                "members": [[inner.name, inner.op] for inner in parts(node)],
                "reason": why_it_ends(node, None if graph is plan.graph else graph),
                "facts": list(memory.of(node, launches[node.name])),
                "tasks": [describe_tasks(launch) for launch in launches[node.name]],
                "schedule": schedule_code(node.name, nest),
                "loops": str(nest),
                "source": program.kernel_source(node.name),
            }
            orders[node.name] = str(graph.order(node.result)), why_its_order(node, layouts)
    return {"kernels": kernels, "repeats": loops, "orders": orders}


def _asset(name: str) -> str:
    return (files("refcomp.report") / "assets" / name).read_text("utf-8")
