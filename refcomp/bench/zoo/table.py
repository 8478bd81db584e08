"""The zoo's rows, as a stored record and as the table in the docs."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from refcomp.bench.zoo.catalogue import MODELS
from refcomp.disk import read_text, write_atomically
from refcomp.ir.errors import FormatError

Row = dict[str, Any]

FORMAT = {"format": "refcomp-models", "version": 1}
HEADINGS = (
    "model", "input", "interpreter's error", "JIT's error", "bound", "time ratio", "ms",
    "ONNX Runtime, ms", "memory ratio", "MB", "ONNX Runtime, MB", "cold, s", "cold, MB",
)  # fmt: skip


def read(file: Path) -> dict[str, Row]:
    if not file.exists():
        return {}
    try:
        record = json.loads(read_text(file))
    except ValueError as error:
        raise FormatError(f"{file}: it is not JSON: {error}") from None
    if not isinstance(record, dict) or not FORMAT.items() <= record.items():
        raise FormatError(f"{file}: it is not version {FORMAT['version']} of {FORMAT['format']}")
    return dict(record["rows"])


def write(file: Path, rows: dict[str, Row]) -> None:
    write_atomically(file, json.dumps({**FORMAT, "rows": rows}, indent=1) + "\n")


def memory_ratio(row: Row) -> float:
    """refcomp's peak, less what numba takes for any program, over ONNX Runtime's."""
    peaks = row["peak_bytes"]
    return float((peaks["refcomp"] - row["numba_bytes"]) / peaks["onnxruntime"])


def cells(row: Row) -> list[str]:
    """A row's figures, in the order of `HEADINGS`. One that was only checked has fewer."""
    errors = [f"{error:.0e}" for error in (*row["errors"].values(), row["bound"])]
    if "ratio" not in row:
        return errors
    runtimes = "refcomp", "onnxruntime"
    return [
        *errors,
        f"{row['ratio']:.2f}",
        *(f"{row['seconds'][name] * 1e3:.1f}" for name in runtimes),
        f"{memory_ratio(row):.2f}",
        *(f"{row['peak_bytes'][name] / 1e6:.0f}" for name in runtimes),
        f"{row['cold_seconds']:.0f}",
        f"{row['cold_peak_bytes'] / 1e6:.0f}",
    ]


def markdown(rows: dict[str, Row]) -> str:
    """Two tables, of errors and of costs, and then where the costs were measured."""
    if not rows:
        return "No results are recorded. `python -m refcomp.bench.zoo --docs docs` writes them."
    lines = [
        [entry.title, "×".join(map(str, next(iter(entry.inputs.values()))[0])), *cells(rows[name])]
        for name, entry in MODELS.items()
        if name in rows
    ]
    costs = HEADINGS.index("time ratio")
    parts = [_table([list(HEADINGS[:costs]), *(line[:costs] for line in lines)])]
    if timed := [row for row in rows.values() if "ratio" in row]:
        parts.append(_table([[x[0], *x[costs:]] for x in (HEADINGS, *lines) if x[costs:]]))
        machines = "; and on ".join(dict.fromkeys(_machine(row["machine"]) for row in timed))
        own = " to ".join(dict.fromkeys(_extremes([row["numba_bytes"] for row in timed])))
        parts.append(f"Measured on {machines}. numba's own share of a process is {own} MB.")
    return "\n\n".join(parts)


def _extremes(sizes: list[int]) -> list[str]:
    return [f"{size / 1e6:.0f}" for size in (min(sizes), max(sizes))]


def _machine(facts: dict[str, Any]) -> str:
    versions = f"numba {facts['numba']} and ONNX Runtime {facts['onnxruntime']}"
    return f"{facts['cpu']}, {facts['threads']} threads, with {versions}"


def _table(lines: list[list[str]]) -> str:
    headings, *rest = lines
    alignments = [":--", *["--:"] * (len(headings) - 1)]
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, alignments, *rest))
