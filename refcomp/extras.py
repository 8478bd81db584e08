"""Optional dependencies: imported when needed, with the command that installs a missing one."""

from __future__ import annotations

import importlib
from typing import Any

from refcomp.ir.errors import RefcompError


def require_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RefcompError(
            f"this needs {module}, which cannot be imported ({error}).\n"
            f'  In a clone of refcomp, run: pip install ".[{extra}]"'
        ) from None
