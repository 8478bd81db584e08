"""refcomp: a tensor compiler that you can read in a weekend."""

from refcomp import nn
from refcomp.files import load, save
from refcomp.interpreter import interpret
from refcomp.ir import Builder, Graph, Node, TensorType, Value, rewrite, verify
from refcomp.ir.errors import (
    FormatError,
    GraphError,
    InputError,
    OutOfRange,
    RefcompError,
    ScheduleError,
    TraceError,
    Unsupported,
)
from refcomp.text import parse
from refcomp.tracing import asarray, define_op, trace

__version__ = "0.1.0"
__all__ = [
    "Builder",
    "FormatError",
    "Graph",
    "GraphError",
    "InputError",
    "Node",
    "OutOfRange",
    "RefcompError",
    "ScheduleError",
    "TensorType",
    "TraceError",
    "Unsupported",
    "Value",
    "asarray",
    "define_op",
    "interpret",
    "load",
    "nn",
    "parse",
    "rewrite",
    "save",
    "trace",
    "verify",
]
