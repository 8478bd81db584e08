"""`refcomp cache`."""

from __future__ import annotations

from typing import Annotated

import typer

from refcomp.disk import cache_folder
from refcomp.ir.errors import InputError


def cache(
    action: Annotated[str, typer.Argument(help="info or clear.")] = "info",
) -> None:
    """Say where compiled kernels are kept and how large they are, or clear them."""
    if action not in ("info", "clear"):
        raise InputError(f"refcomp cache takes info or clear, not {action}")
    folder = cache_folder() / "kernels"
    entries = list(folder.glob("?" * 32 + ".zip"))
    summary = (
        f"{len(entries)} compiled functions, {sum(e.stat().st_size for e in entries) / 1e6:.1f} MB"
    )
    if action == "info":
        print(f"{folder}: {summary}\nSet REFCOMP_CACHE_DIR to move it.")
        return
    try:
        for entry in entries:
            entry.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot clear it: {error.strerror}") from None
    print(f"{folder}: removed {summary}")
