"""`REFCOMP_DUMP=folder`: write what every stage of every compile made.

Each file is written as its stage ends, so a compile that fails leaves all that led up to it.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from refcomp.compiler import Hook
from refcomp.disk import write_atomically
from refcomp.ir import Graph
from refcomp.ir.errors import InputError
from refcomp.plan import Plan
from refcomp.report.page import page
from refcomp.report.pseudocode import pseudocode
from refcomp.text import to_json


def dump_if_asked(name: str) -> Hook | None:
    """The observer of compiles. The variable is read each time, so a notebook can set it."""
    root = os.environ.get("REFCOMP_DUMP")
    return _dumper(_new_folder(Path(root), name)) if root else None


def _dumper(folder: Path) -> Hook:
    passes: list[tuple[str, Graph]] = []
    stems: dict[str, str] = {}  # numbered, because two kernels' names may tidy to the same word
    plans: list[Plan] = []

    def write(name: str, text: str) -> None:
        write_atomically(folder / name, text.rstrip("\n") + "\n")

    def each_kernel(suffix: str, results: Mapping[str, object]) -> None:
        for kernel, result in results.items():
            stem = stems.setdefault(kernel, f"kernel-{len(stems):03}-{_file_name(kernel)}")
            write(stem + suffix, str(result))

    def hook(stage: str, result: Any) -> None:
        if isinstance(result, Graph):
            stem = f"{len(passes):02}-{_file_name(stage)}"
            passes.append((stage, result))
            write(f"{stem}.rc", str(result))
            write(f"{stem}.json", to_json(result))
            write(f"{stem}.txt", pseudocode(result))
            write(f"{stem}.html", page(passes[-2:]))
        elif stage in ("lower", "schedule"):
            each_kernel(".lowered.txt" if stage == "lower" else ".loops.txt", result)
        elif stage == "plan":
            plans.append(result)
        elif stage == "generate":
            from refcomp.codegen.kernels import as_module, source_of_kernel  # it imports numba

            [plan] = plans
            sources = {name: source_of_kernel(plan, result, name) for name in plan.nests}
            each_kernel(".py", {name: as_module(text) for name, text in sources.items() if text})
        elif stage == "program":
            write("explain.txt", result.explain())
            write("index.html", page(passes or [("fuse", result.graph)], result))

    return hook


def _new_folder(root: Path, name: str) -> Path:
    """`001-name`, `002-name` and so on. `mkdir` is atomic, so no two compiles get the same one."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        taken = [int(x[1]) for path in root.iterdir() if (x := re.match(r"(\d+)-", path.name))]
        for number in itertools.count(max(taken, default=0) + 1):
            folder = root / f"{number:03}-{_file_name(name)}"
            with suppress(FileExistsError):
                folder.mkdir()
                break
    except OSError as error:
        raise InputError(
            f"REFCOMP_DUMP={root}: cannot make a folder there: {error.strerror}"
        ) from None
    return folder


def _file_name(name: str) -> str:
    return re.sub(r"\W+", "_", name, flags=re.ASCII)[-60:].strip("_") or "unnamed"
