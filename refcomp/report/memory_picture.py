"""Pictures of memory: a strip of cells for each value, lowest address on the left.

Each cell shows the index of the element that lies there, and is tinted by one axis of that index.
Two values agree in order when their tints make the same pattern. Text and lines take the page's
own colour and the tints are translucent, so one picture serves light and dark themes.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from html import escape

from refcomp.ir import Graph, Value
from refcomp.ir.bodies import all_graphs
from refcomp.ir.errors import InputError
from refcomp.ir.types import TupleType, inverse

__all__ = ["memory_picture"]

MOST_CELLS = 24
_TINTS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")  # Okabe and Ito's
_LETTER, _ROW = 7.5, 54  # in pixels


def memory_picture(graph: Graph, names: Sequence[str] | None = None, axis: int = 0) -> str:
    """An SVG of the named values, or of all of them, in the orders that `graph` gives them."""
    homes = {x: each for each in all_graphs(graph) for x in each.values}
    arrays = [value for value in homes if not isinstance(value.type, TupleType)]
    known = {value.name: value for value in reversed(arrays)}  # the outermost of each name
    if unknown := [name for name in names or () if name not in known]:
        raise InputError(f"graph {graph.name} has no value named {unknown[0]!r}")
    values = arrays if names is None else [known[name] for name in names]
    strips = [_indices(homes[value], value) for value in values]
    captions = []
    for value in values:
        caption = f"{value.name}: {value.type} in order {homes[value].order(value)}"
        if value.type.is_dynamic:
            caption += ", at capacity"
        if value.size > MOST_CELLS:
            caption += f", the first {MOST_CELLS} elements"
        captions.append(caption)
    cell = 12 + _LETTER * max((len(_label(i)) for strip in strips for i in strip), default=1)
    width = 2 + max([0, *(cell * len(s) for s in strips), *(_LETTER * len(c) for c in captions)])
    parts = []
    for row, (caption, strip) in enumerate(zip(captions, strips, strict=True)):
        top = row * _ROW
        parts.append(f'<text x="1" y="{top + 14}">{escape(caption)}</text>')
        for place, index in enumerate(strip):
            left = 1 + place * cell
            tint = _TINTS[index[axis] % len(_TINTS) if -len(index) <= axis < len(index) else 0]
            parts.append(
                f'<rect x="{left}" y="{top + 20}" width="{cell}" height="24" fill="{tint}" '
                'fill-opacity="0.4" stroke="currentColor" stroke-opacity="0.5"/>'
                f'<text x="{left + cell / 2}" y="{top + 36}" text-anchor="middle">'
                f"{_label(index)}</text>"
            )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {len(values) * _ROW}" '
        f'width="{width}" role="img" aria-label="{escape("; ".join(captions))}" '
        'style="max-width:100%;height:auto;color-scheme:light dark" fill="currentColor" '
        f'font-family="monospace" font-size="12">{"".join(parts)}</svg>'
    )


def _indices(graph: Graph, value: Value) -> list[tuple[int, ...]]:
    """The index of the element at each address: the innermost axis counts fastest."""
    order = graph.order(value)
    extents = [value.type.capacity[axis] for axis in order]
    counters = itertools.product(*(range(min(n, MOST_CELLS)) for n in extents))
    return [tuple(c[at] for at in inverse(order)) for c in itertools.islice(counters, MOST_CELLS)]


def _label(index: tuple[int, ...]) -> str:
    return ",".join(map(str, index))
