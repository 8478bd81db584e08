"""The dependency engine, which runs anybody's kernels as asynchronous tasks. No Program needs it.

Read `tasks`, then `bridge`. `regions` and `dlpack` find which memory an array stands for.
"""

from refcomp.engine.tasks import Engine, EngineError, Variable

__all__ = ["Engine", "EngineError", "Variable"]
