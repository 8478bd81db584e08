"""Run real models beside ONNX Runtime. It needs the `models` extra, and times a quiet machine."""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

from refcomp.bench.conditions import numba_bytes
from refcomp.bench.machine import describe_machine
from refcomp.bench.zoo import measuring, table
from refcomp.bench.zoo.catalogue import MODELS, Model
from refcomp.codegen.host import thread_count
from refcomp.ir.errors import RefcompError


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m refcomp.bench.zoo", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(MODELS)}")
    parser.add_argument("--check", action="store_true", help="compare answers, and time nothing")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--small", action="store_true", help="tiny models with random weights")
    either.add_argument("--docs", type=Path, help="a clone's docs folder: rewrite these rows in it")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in MODELS]:
        parser.error(f"no model is named {unknown[0]}. They are: {', '.join(MODELS)}")
    if options.docs and not (options.docs / "models.md").is_file():
        parser.error(f"there is no models.md in {options.docs}")
    return options


def main() -> None:
    options, threads = _options(), thread_count(None)
    rows = table.read(options.docs / "models.json") if options.docs else {}
    run, setting = measuring.check, {}
    if not options.check:
        run = measuring.measure
        setting = {"machine": describe_machine(threads), "numba_bytes": numba_bytes()}
    failed = []
    for name in options.names or MODELS:
        print(f"{name}: ", end="", flush=True)
        try:
            row = run(Model(name, options.small), threads) | setting
        except (RefcompError, OSError) as error:  # a failed download is an OSError
            print(error)
            failed.append(name)
            continue
        figures = zip(table.HEADINGS[2:], table.cells(row), strict=False)
        print("; ".join(f"{heading} {cell}" for heading, cell in figures))
        if not measuring.agrees(row):
            failed.append(name)
        elif options.docs:
            rows[name] = rows.get(name, {}) | row
            table.write(options.docs / "models.json", rows)
    if options.docs:
        update = [sys.executable, options.docs / "update.py", options.docs / "models.md"]
        subprocess.run(update, check=True)
    if failed:
        sys.exit(f"These failed, or are beyond their bound: {', '.join(failed)}")


if __name__ == "__main__":
    try:
        main()
    except RefcompError as error:
        sys.exit(str(error))
