"""What the SVG plots share. Each has its own background, so any page can hold it."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

INK, GRID, RED, DOT = "#1f2328", "#e4e8ec", "#cf222e", "#1f6fc5"


def picture(title: str, width: int, height: int, parts: Iterable[str]) -> str:
    background = f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>'
    heading = text(12, 22, title, style='font-size="13" font-weight="600"')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        f'width="{width * 4 // 3}" role="img" aria-label="{escape(title)}" '
        f'font-family="system-ui, sans-serif" font-size="11">'
        f"{background}{heading}{''.join(parts)}</svg>\n"
    )


def text(
    x: float, y: float, words: str, anchor: str = "start", colour: str = INK, style: str = ""
) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}" {style}>{escape(words)}</text>'
