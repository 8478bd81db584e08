"""Tracing: run a NumPy function on stand-ins that record each operation as a node."""

from refcomp.tracing import arithmetic, indexing, products, reductions, shapes  # noqa: F401
from refcomp.tracing.define import define_op
from refcomp.tracing.trace import asarray, trace
from refcomp.tracing.tracer import Tracer

__all__ = ["Tracer", "asarray", "define_op", "trace"]
