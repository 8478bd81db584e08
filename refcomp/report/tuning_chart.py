"""A tuner's best time against its trials, as an SVG picture."""

from __future__ import annotations

import math
from collections.abc import Sequence

from refcomp.report.drawing import DOT, GRID, INK, RED, picture, text

WIDTH, HEIGHT = 400, 300  # in pixels
LEFT, RIGHT, TOP, BOTTOM = 52, 384, 52, 220  # of the plot
TITLE = "Best time against trials"
LEAST_RANGE = 0.04  # of the default's time, above it and below


def tuning_chart(default: float, trials: Sequence[tuple[float | None, float]], caption: str) -> str:
    """Each trial is the model's seconds with that candidate, and with the best after it."""
    unit, scale = ("ms", 1e3) if default >= 1e-3 else ("µs", 1e6)
    default = default * scale or 1
    lowest = min([default, *(scale * best for _, best in trials)])
    reach = max(1.2 * (default - lowest), LEAST_RANGE * default)
    low, high, count = max(default - reach, 0), default + reach, max(len(trials), 1)

    def x(trial: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * trial / count, 1)

    def y(time: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (min(max(time, low), high) - low) / (high - low), 1)

    parts = [text(12, TOP - 12, f"{unit} for one call")]
    parts.append(text((LEFT + RIGHT) / 2, BOTTOM + 31, "trials", "middle"))
    for tick in _ticks(low, high):
        parts.append(f'<path d="M{LEFT} {y(tick)}H{RIGHT}" stroke="{GRID}"/>')
        parts.append(text(LEFT - 6, y(tick) + 4, f"{tick:g}", "end"))
    parts.append(f'<path d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}" stroke="{GRID}" fill="none"/>')
    for tick in _ticks(0, count):
        if tick.is_integer():
            parts.append(text(x(tick), BOTTOM + 15, f"{tick:g}", "middle"))

    parts.append(f'<path d="M{LEFT} {y(default)}H{RIGHT}" stroke="{RED}" stroke-dasharray="4 3"/>')
    parts.append(text(RIGHT, TOP - 12, "- - - default", "end", RED))
    line = "".join(f"H{x(n)}V{y(scale * best)}" for n, (_, best) in enumerate(trials, 1))
    parts.append(
        f'<path d="M{LEFT} {y(default)}{line}" stroke="{DOT}" stroke-width="2" fill="none"/>'
    )
    for n, (seconds, _) in enumerate(trials, 1):
        if seconds is not None:
            ring = f'cx="{x(n)}" cy="{y(scale * seconds)}" r="2.5"'
            parts.append(f'<circle {ring} fill="none" stroke="{INK}"/>')
    parts.append(text(12, HEIGHT - 27, "A ring is a candidate. One at the edge lies beyond it."))
    parts.append(text(12, HEIGHT - 12, caption, style='font-size="9"'))
    return picture(TITLE, WIDTH, HEIGHT, parts)


def _ticks(low: float, high: float) -> list[float]:
    """Up to seven round numbers.

    >>> _ticks(17.3, 21.9)
    [18.0, 19.0, 20.0, 21.0]
    """
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(n * power for n in (1, 2, 5, 10) if (high - low) / (n * power) <= 6)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
