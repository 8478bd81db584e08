"""A benchmark's ratios as an SVG bar chart. It has its own background, so any page can hold it."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

MARGIN, WIDTH, TOP, ROW = 12, 336, 58, 40  # in pixels: the whole chart fits a phone unscaled
TITLE = "refcomp's time over the fastest peer's"
PEER_NAMES = {"onnxruntime": "ONNX Runtime", "torch": "torch.compile", "numpy": "NumPy"}


def label(row: Mapping[str, Any]) -> str:
    """A workload with its sizes. ResNet-18's one size would read as part of its name."""
    joint = ", batch " if row["workload"] == "resnet18" else " "
    return str(row["workload"]) + joint + "×".join(map(str, row["sizes"]))


def bench_chart(rows: Sequence[Mapping[str, Any]], caption: str) -> str:
    rows = [row for row in rows if "ratio" in row]
    most = max([1.25, *(row["spread"][1] for row in rows)])
    captions = textwrap.wrap(caption, 52)
    bottom, right = TOP + ROW * len(rows), MARGIN + WIDTH
    width, height = right + MARGIN, bottom + 28 + 15 * len(captions)

    def x(ratio: float) -> float:
        return round(MARGIN + WIDTH * ratio / most, 1)

    def text(left: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{left}" y="{y}" fill="#1f2328" {style}>{escape(words)}</text>'

    parts = [
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
        text(MARGIN, 24, TITLE, 'font-weight="600"'),
        text(MARGIN, 42, "Shorter is faster."),
    ]
    for n, row in enumerate(rows):  # a line of words, and under it a bar
        y, (low, high) = TOP + ROW * n, row["spread"]
        verdict = f"{row['ratio']:.2f} of {PEER_NAMES[row['peer']]}"
        parts += [
            text(MARGIN, y + 12, label(row), 'font-size="12"'),
            text(right, y + 12, verdict, 'font-size="12" text-anchor="end"'),
            f'<path d="M{MARGIN} {y + 18}H{x(row["ratio"])}v14H{MARGIN}z" fill="#5b9bd5"/>',
            f'<path d="M{x(low)} {y + 21}v8m0-4H{x(high)}m0-4v8" stroke="#1f2328" fill="none"/>',
            f'<path d="M{x(1)} {y + 16}v20" stroke="#cf222e" stroke-width="1.5"/>',
        ]
    parts.append(text(x(1), bottom + 9, "equal", 'font-size="12" text-anchor="middle"'))
    for n, line in enumerate(captions):
        parts.append(text(MARGIN, bottom + 30 + 15 * n, line, 'font-size="11"'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        f'width="{width * 4 // 3}" role="img" aria-label="{TITLE}" '
        f'font-family="system-ui, sans-serif" font-size="13">{"".join(parts)}</svg>\n'
    )
