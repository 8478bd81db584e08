"""A class's marks as one CSV file: a row for each submission, and a column for each part."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from refcomp.course.results import Results
from refcomp.ir.errors import InputError


def submissions_in(folder: Path) -> list[Path]:
    found = sorted(p for p in folder.glob("*") if p.is_dir() and not p.name.startswith((".", "__")))
    if not found:
        raise InputError(f"{folder}: it should hold one folder for each student, and holds none")
    return found


def to_csv(results: Mapping[str, Results]) -> str:
    text = io.StringIO()
    writer, first = csv.writer(text), next(iter(results.values()))
    writer.writerow(["submission", "score", "max_score", *(mark.number for mark in first.marks)])
    for name, result in results.items():
        cell = f"'{name}" if name.lstrip().startswith(tuple("=+-@")) else name  # not a formula
        writer.writerow([cell, result.score, result.max_score, *(m.score for m in result.marks)])
    return text.getvalue()
