"""Where to draw each node: in layers from top to bottom, so that every edge points down.

fast-sugiyama orders each layer so that few edges cross, and leads long edges between the boxes. It
is optional. Without it, or for a graph too large for it, each layer is in the graph's own order.
"""

from __future__ import annotations

import functools
import importlib.util
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import TypeAlias

from refcomp.extras import require_extra
from refcomp.ir import Graph
from refcomp.report.boxes import boxes_of

WIDTH, HEIGHT = 208, 46  # of a box, in pixels
COLUMN, LAYER = 240, 76  # from one box's centre to the next
MOST_STOPS = 6000  # nodes, plus layers crossed by edges: the library's time grows faster than this

Point: TypeAlias = tuple[int, int]
Edge: TypeAlias = tuple[int, int]


@dataclass(frozen=True)
class Placement:
    """Boxes are numbered as `boxes_of` lists them."""

    centres: tuple[Point, ...]
    edges: tuple[tuple[int, int, str], ...]  # from, to, and the SVG path
    width: int
    height: int


def has_library() -> bool:
    return importlib.util.find_spec("fast_sugiyama") is not None


def place(graph: Graph) -> Placement:
    boxes = boxes_of(graph)
    edges = [(source, n) for n, box in enumerate(boxes) for source in box.sources]
    return _place(len(boxes), tuple(dict.fromkeys(edges)), has_library())


@functools.lru_cache(maxsize=16)  # many passes leave the edges as they were
def _place(count: int, edges: tuple[Edge, ...], library: bool) -> Placement:
    layer = [0] * count
    for source, target in edges:  # sorted by target, and so in dependency order
        layer[target] = max(layer[target], layer[source] + 1)
    stops = count + sum(layer[target] - layer[source] - 1 for source, target in edges)
    untangle = library and edges and stops <= MOST_STOPS
    centres, bends = _untangled(count, edges) if untangle else (_in_order(layer), {})
    everything = [*centres, *(point for route in bends.values() for point in route)] or [(0, 0)]
    left, top = min(x for x, _ in everything), min(y for _, y in everything)

    def moved(points: list[Point]) -> list[Point]:
        return [(x - left + COLUMN // 2, y - top + LAYER // 2) for x, y in points]

    paths = [
        (a, b, _path(moved([centres[a], *bends.get((a, b), ()), centres[b]]))) for a, b in edges
    ]
    width, height = max(x for x, _ in everything) - left, max(y for _, y in everything) - top
    return Placement(tuple(moved(centres)), tuple(paths), width + COLUMN, height + LAYER)


def _in_order(layer: list[int]) -> list[Point]:
    sizes, placed, centres = Counter(layer), Counter[int](), []
    for row in layer:
        centres.append(((2 * placed[row] - sizes[row]) * COLUMN // 2, row * LAYER))
        placed[row] += 1
    return centres


def _untangled(count: int, edges: tuple[Edge, ...]) -> tuple[list[Point], dict[Edge, list[Point]]]:
    """The library adds a vertex wherever an edge crosses a layer. Those become the edge's bends."""
    library = require_extra("fast_sugiyama", "explorer")
    pieces = library.from_edges(edges, vertex_spacing=COLUMN, dummy_vertices=True, dummy_size=0.2)
    centres: dict[int, Point] = {}
    bends: dict[Edge, list[Point]] = {}
    left = 0
    for vertices, _, _, links in pieces:  # one for each connected part of the graph
        least, top = min(x for _, (x, _) in vertices), max(y for _, (_, y) in vertices)
        at = {
            v: (round(x - least) + left, round((top - y) / COLUMN) * LAYER)
            for v, (x, y) in vertices
        }
        below = defaultdict(list)
        for source, target in links:
            below[source].append(target)
        for source in [v for v in at if v < count]:
            centres[source] = at[source]
            for vertex in below[source]:
                route = []
                while vertex >= count:
                    route.append(at[vertex])
                    (vertex,) = below[vertex]
                bends[source, vertex] = route
        left = max(x for x, _ in at.values()) + COLUMN
    for n, alone in enumerate([v for v in range(count) if v not in centres]):
        centres[alone] = left + n * COLUMN, 0
    return [centres[v] for v in range(count)], bends


def _path(points: list[Point]) -> str:
    """Straight down through each layer, with a curve in each gap where it has to move over."""
    x, y = points[0][0], points[0][1] + HEIGHT // 2
    words, bend = [f"M{x} {y}"], (LAYER - HEIGHT) // 2
    for next_x, next_y in points[1:]:
        y = next_y - HEIGHT // 2
        if next_x != x:
            words.append(f"V{y - 2 * bend}C{x} {y - bend} {next_x} {y - bend - 6} {next_x} {y - 6}")
        x = next_x
    return "".join(words) + f"V{y}"


def shorten(text: str, most: int) -> str:
    """Keep the end of a name, which is where a model's names differ."""
    return text if len(text) <= most else "…" + text[1 - most :]
