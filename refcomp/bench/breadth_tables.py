"""The rows of `breadth.py` as tables, for the command and for the docs alike."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from refcomp.bench.zoo.catalogue import TIMED

Row: TypeAlias = Mapping[str, Any]
TITLES = {
    "refcomp": "refcomp",
    "numpy": "NumPy",
    "jax": "jax.jit",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
}


class Table(NamedTuple):
    headings: list[str]
    cells: list[list[str]]
    verdict: str
    """Geometric means and worst cases. It is empty if there was no peer."""


def everyday_table(rows: Sequence[Row]) -> Table:
    return Table(
        ["piece", "first input", "ratio", *_runtimes(rows[0])],
        [[row["piece"], row["types"][0], _ratio(row), *_times(row)] for row in rows],
        _verdict("The", {row["piece"]: row for row in rows}),
    )


def models_table(rows: Sequence[Row]) -> Table:
    cells, by_title = [], {}
    for row in rows:
        title, fast = TIMED[row["model"]].title, row["fast_math"]
        by_title[f"{title} ({row['exporter']})"] = row
        ratios = _ratio(row), _ratio(fast)
        cells.append([title, row["exporter"], *ratios, *_times(row), _times(fast)[0]])
    verdicts = [
        _verdict("By default, the", by_title),
        _verdict("With fast_math, the", {key: row["fast_math"] for key, row in by_title.items()}),
    ]
    return Table(
        ["model", "exporter", "ratio", "fast_math", *_runtimes(rows[0]), "fast_math, ms"],
        cells,
        "\n".join(filter(None, verdicts)),
    )


def _runtimes(row: Row) -> list[str]:
    return [f"{TITLES[name]}, ms" for name in row["seconds"]]


def _times(row: Row) -> list[str]:
    return [f"{seconds * 1e3:.2f}" for seconds in row["seconds"].values()]


def _ratio(row: Row) -> str:
    return f"{row['ratio']:.2f}" if "ratio" in row else ""


def _verdict(opening: str, rows: Mapping[str, Row]) -> str:
    ratios = {title: row["ratio"] for title, row in rows.items() if "ratio" in row}
    if not ratios:
        return ""
    mean, worst = statistics.geometric_mean(ratios.values()), max(ratios, key=ratios.__getitem__)
    return (
        f"{opening} geometric mean of the ratios is {mean:.2f}, "
        f"and the worst is {ratios[worst]:.2f}, for {worst}."
    )
