"""A roofline as an SVG picture: the most arithmetic a second that each intensity allows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from refcomp.profiler.peaks import Peaks
from refcomp.report.drawing import DOT, GRID, INK, RED, picture, text

WIDTH, HEIGHT = 400, 350  # in pixels
LEFT, RIGHT, TOP, BOTTOM = 46, 386, 52, 270  # of the plot


class Mark(NamedTuple):
    name: str
    intensity: float
    """Operations for each byte that comes from memory."""
    gflops: float | None
    """What was measured, if anything."""


def roofline_chart(title: str, peaks: Peaks, marks: Sequence[Mark], cpu: str) -> str:
    def roof(intensity: float) -> float:
        return min(peaks.gflops, intensity * peaks.gbytes_per_second)

    ridge = peaks.gflops / peaks.gbytes_per_second
    across = _powers_of_two([ridge, *(mark.intensity for mark in marks)])
    up = _powers_of_two([peaks.gflops, roof(across[1]), *(x.gflops for x in marks if x.gflops)])

    def x(intensity: float) -> float:
        return _placed(intensity, across, LEFT, RIGHT)

    def y(gflops: float) -> float:
        return _placed(gflops, up, BOTTOM, TOP)

    parts = [
        text(12, TOP - 10, "GFLOP/s"),
        text((LEFT + RIGHT) / 2, BOTTOM + 31, "operations for each byte of weights", "middle"),
    ]
    for tick in across:
        parts.append(f'<path d="M{x(tick)} {TOP}V{BOTTOM}" stroke="{GRID}"/>')
        parts.append(text(x(tick), BOTTOM + 15, f"{tick:g}", "middle"))
    for tick in up:
        parts.append(f'<path d="M{LEFT} {y(tick)}H{RIGHT}" stroke="{GRID}"/>')
        parts.append(text(LEFT - 6, y(tick) + 4, f"{tick:g}", "end"))

    first = max(across[0], up[0] / peaks.gbytes_per_second)
    line = f"M{x(first)} {y(roof(first))}L{x(ridge)} {y(peaks.gflops)}H{RIGHT}"
    parts.append(f'<path d="{line}" stroke="{RED}" stroke-width="2" fill="none"/>')
    top, slope = f"arithmetic: {peaks.gflops:.0f} GFLOP/s", f"{peaks.gbytes_per_second:.0f} GB/s"
    parts.append(text(RIGHT - 4, y(peaks.gflops) - 8, top, "end", colour=RED))
    parts.append(text(x(ridge / 2) - 12, y(roof(ridge / 2)) - 6, f"memory: {slope}", "end", RED))
    for mark in marks:
        left, bound = x(mark.intensity), y(roof(mark.intensity))
        found = y(mark.gflops) if mark.gflops else bound
        parts.append(f'<circle cx="{left}" cy="{bound}" r="4" fill="#fff" stroke="{INK}"/>')
        if mark.gflops:
            parts.append(f'<circle cx="{left}" cy="{found}" r="3.5" fill="{DOT}"/>')
        anchor, shift = ("start", 6) if mark.intensity < ridge else ("middle", 0)
        parts.append(text(left + shift, max(bound, found) + 16, mark.name, anchor))

    measured = " A dot is what was measured." if any(mark.gflops for mark in marks) else ""
    parts.append(text(12, HEIGHT - 27, f"A ring is the most that is possible.{measured}"))
    parts.append(text(12, HEIGHT - 12, f"{cpu}, {peaks.threads} threads", style='font-size="9"'))
    return picture(title, WIDTH, HEIGHT, parts)


def _powers_of_two(values: Sequence[float]) -> list[float]:
    """The ticks of a logarithmic axis that holds the values, with a margin.

    >>> _powers_of_two([1, 5])
    [0.5, 1.0, 2.0, 4.0, 8.0]
    """
    low, high = math.log2(min(values)) - 0.5, math.log2(max(values)) + 0.5
    return [2.0**n for n in range(math.floor(low), math.ceil(high) + 1)]


def _placed(value: float, ticks: Sequence[float], start: int, end: int) -> float:
    return round(start + (end - start) * math.log2(value / ticks[0]) / (len(ticks) - 1), 1)
