"""A benchmark's ratios as an SVG bar chart. It has its own background, so any page can hold it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

LEFT, WIDTH, TOP, ROW = 190, 380, 56, 30
PEER_NAMES = {"onnxruntime": "ONNX Runtime", "torch": "torch.compile", "numpy": "NumPy"}


def bench_chart(rows: Sequence[Mapping[str, Any]], caption: str) -> str:
    rows = [row for row in rows if "ratio" in row]
    most = max([1.25, *(row["spread"][1] for row in rows)])
    bottom, right = TOP + ROW * len(rows), LEFT + WIDTH + 170

    def x(ratio: float) -> float:
        return round(LEFT + WIDTH * ratio / most, 1)

    def text(left: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{left}" y="{y}" fill="#1f2328" {style}>{escape(words)}</text>'

    parts = [
        f'<rect width="{right}" height="{bottom + 48}" rx="6" fill="#fff"/>',
        text(
            16,
            28,
            "refcomp's time over the fastest peer's (shorter is faster)",
            'font-weight="600"',
        ),
    ]
    for n, row in enumerate(rows):
        y, (low, high) = TOP + ROW * n, row["spread"]
        label = f"{row['workload']} {'×'.join(map(str, row['sizes']))}"
        parts += [
            text(LEFT - 10, y + 15, label, 'text-anchor="end"'),
            f'<path d="M{LEFT} {y}H{x(row["ratio"])}v20H{LEFT}z" fill="#5b9bd5"/>',
            f'<path d="M{x(low)} {y + 5}v10m0-5H{x(high)}m0-5v10" stroke="#1f2328" fill="none"/>',
            text(LEFT + WIDTH + 12, y + 15, f"{row['ratio']:.2f} of {PEER_NAMES[row['peer']]}"),
        ]
    parts += [
        f'<path d="M{x(1)} {TOP - 8}V{bottom}" stroke="#57606a" stroke-dasharray="4 3"/>',
        text(x(1), bottom + 14, "equal", 'text-anchor="middle"'),
        text(16, bottom + 36, caption, 'font-size="11"'),
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {right} {bottom + 48}" role="img" '
        f'font-family="system-ui, sans-serif" font-size="13">{"".join(parts)}</svg>\n'
    )
