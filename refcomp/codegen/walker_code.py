"""A walker's source as machine code that can be saved, and loaded in another process.

Python calls a walker, so unlike a kernel it keeps numba's wrapper, and is saved as numba's own
cache would save it. Run as a script, this is a worker of `workers.py`.
"""

from __future__ import annotations

import gc
import pickle
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import rtsys


def compiled(source: str, name: str) -> dict[str, Any]:
    """numba's result for each function that `njit` is given a signature for."""
    sys.modules[name] = module = ModuleType(name)  # numba looks for a function's module
    scope = vars(module)
    scope["CACHE"] = False
    exec(compile(source, f"<{name}>", "exec"), scope)
    jitted = {key: x for key, x in scope.items() if isinstance(x, CPUDispatcher)}
    return {key: x.overloads[x.signatures[0]] for key, x in jitted.items() if not x._can_compile}


def saved(results: dict[str, Any]) -> bytes:
    return pickle.dumps({key: result._reduce() for key, result in results.items()})


def loaded(code: bytes, name: str) -> dict[str, Any]:
    sys.modules[name] = ModuleType(name)
    context = cpu_target.target_context
    rtsys.initialize(context)
    return {key: CompileResult._rebuild(context, *x) for key, x in pickle.loads(code).items()}


def compiler() -> object:
    """Two processes make the same code if they agree on this."""
    return sys.version, numba.__file__, cpu_target.target_context.codegen().magic_tuple()


def serve() -> None:
    """Answer one job on the standard input."""
    source, name, expected = pickle.load(sys.stdin.buffer)
    # The source imports intrinsics. All of refcomp, and SciPy, would take longer than compiling.
    package = ModuleType("refcomp")
    package.__path__ = [str(Path(__file__).parents[1])]
    sys.modules.update(refcomp=package, scipy=None)  # type: ignore[call-overload]
    gc.disable()
    if compiler() == expected:
        pickle.dump(saved(compiled(source, name)), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
