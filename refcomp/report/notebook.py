"""How graphs, nests and profiles show themselves in Jupyter.

This is plain HTML and SVG with no script, so it also shows in a notebook that is only being read.
It takes the notebook's own text colour, and so suits light and dark themes.
"""

from __future__ import annotations

from html import escape

from refcomp.ir import Graph
from refcomp.loops import Nest
from refcomp.profiler import Profile
from refcomp.report.boxes import boxes_of
from refcomp.report.passes import describe_boxes
from refcomp.report.placement import HEIGHT, WIDTH, place

MOST_BOXES, MOST_ROWS = 1000, 15
_SCROLLS = 'style="max-height:36em;overflow:auto"'
_LEFT = 'style="text-align:left"'


def register() -> None:
    """Give the classes the method that Jupyter looks for. They know nothing of this module."""
    for shown, html in ((Graph, graph_html), (Nest, nest_html), (Profile, profile_html)):
        setattr(shown, "_repr_html_", html)  # noqa: B010


def graph_html(graph: Graph) -> str:
    if len(boxes_of(graph)) > MOST_BOXES:
        return f"<p>{escape(repr(graph))}: too many to draw here. Use rc.report.explorer.</p>"
    placed = place(graph)
    shapes = [f'<path d="{d}" fill="none" stroke="currentColor"/>' for *_, d in placed.edges]
    for box, (x, y) in zip(describe_boxes(graph), placed.centres, strict=True):
        tint = {"input": "#999999", "op": "#0072b2", "output": "#e69f00"}[box["role"]]
        tint = "#009e73" if box["within"] else tint
        shape = "" if box["shape"] is None else box["type"][box["type"].index("[") :]
        shape = shape[: 26 - len(box["label"])]
        shapes.append(
            f'<g><title>{escape(box["text"])}</title><rect x="{x - WIDTH // 2}" '
            f'y="{y - HEIGHT // 2}" width="{WIDTH}" height="{HEIGHT}" rx="8" fill="{tint}" '
            f'fill-opacity="0.2" stroke="currentColor"/><text x="{x}" y="{y - 3}" font-size="13">'
            f'<tspan font-weight="bold">{escape(box["label"])}</tspan> {shape}</text>'
            f'<text x="{x}" y="{y + 14}" font-size="11">{escape(box["short"])}</text></g>'
        )
    return (
        f'<div {_SCROLLS}><svg xmlns="http://www.w3.org/2000/svg" width="{placed.width}" '
        f'height="{placed.height}" role="img" aria-label="{escape(repr(graph))}" '
        f'fill="currentColor" font-family="monospace" text-anchor="middle">{"".join(shapes)}'
        "</svg></div>"
    )


def nest_html(nest: Nest) -> str:
    """The loops, beside the steps that made them."""
    steps = "nest" + "".join(f"\n.{step}" for step in nest.steps)
    columns = [str(nest), steps] if nest.steps else [str(nest)]
    blocks = "".join(f"<pre {_SCROLLS}>{escape(text)}</pre>" for text in columns)
    return f'<div style="display:flex;flex-wrap:wrap;gap:0 3em">{blocks}</div>'


def profile_html(profile: Profile) -> str | None:
    """None while it is still recording."""
    if not profile._document:
        return None
    rows, lines = profile.rows(), []
    for row in rows[:MOST_ROWS]:
        bar = f"linear-gradient(to right,#e69f0080 {row.share:.1%},transparent 0)"
        origins = "<br>".join(map(escape, row.origins[:3]))
        name = f"{row.name} ({row.how_often})" if row.how_often else row.name
        lines.append(
            f"<tr><td {_LEFT}>{escape(name)}</td><td>{row.milliseconds:.3f}</td>"
            f'<td style="background:{bar};min-width:6em">{row.share:.1%}</td>'
            f"<td>{row.gflops:.1f}</td><td>{row.gbytes_per_second:.1f}</td>"
            f"<td {_LEFT}>{escape(row.ops)}</td><td {_LEFT}><code>{origins}</code></td></tr>"
        )
    headings = ("name", "ms", "share", "GFLOP/s", "GB/s", "ops", "from")
    caption = profile.table(0).splitlines()[0] + f". The {len(lines)} hottest of {len(rows)}."
    return (
        f"<table><caption>{escape(caption)}</caption><thead><tr>"
        f"{''.join(f'<th>{x}</th>' for x in headings)}</tr></thead>"
        f"<tbody>{''.join(lines)}</tbody></table>"
    )
