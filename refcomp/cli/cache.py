"""`refcomp cache`."""

from __future__ import annotations

from typing import Annotated

import typer

from refcomp.codegen import store
from refcomp.ir.errors import InputError


def cache(
    action: Annotated[str, typer.Argument(help="info or clear.")] = "info",
) -> None:
    """Say where compiled kernels are kept, their size and its limit, or clear them."""
    if action not in ("info", "clear"):
        raise InputError(f"refcomp cache takes info or clear, not {action}")
    folder = store.kernels_folder()
    entries = store.entries(folder)
    summary = f"{len(entries)} compiled functions, {sum(e.size for e in entries) / 1e6:.1f} MB"
    if action == "info":
        limit = store.limit_mb()
        print(f"{folder}: {summary}")
        print(f"The limit is {limit} MB, and the least recently used go first.")
        print("Set REFCOMP_CACHE_DIR to move it, or REFCOMP_CACHE_MB to change the limit.")
        return
    try:
        for entry in entries:
            entry.path.unlink(missing_ok=True)
        (folder / store.TALLY).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot clear it: {error.strerror}") from None
    print(f"{folder}: removed {summary}")
