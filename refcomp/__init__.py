"""refcomp: a tensor compiler that you can read in a weekend."""

import refcomp.startup as _startup  # noqa: F401  (first, for Ctrl-C during the imports below)
from refcomp import (
    autodiff,
    events,
    layout,
    loops,
    nn,
    passes,
    plan,
    profiler,
    report,
    streams,
    tuning,
)
from refcomp import numpy as numpy  # not in __all__, where it would hide NumPy itself
from refcomp.api import jit
from refcomp.autodiff import grad, value_and_grad, vjp
from refcomp.compiler import OBSERVERS as _OBSERVERS
from refcomp.compiler import compile
from refcomp.difftest import check, fuzz
from refcomp.engine import Engine, EngineError
from refcomp.exports import export
from refcomp.files import load, save
from refcomp.interpreter import interpret
from refcomp.ir import Builder, Dim, Graph, Node, TensorType, Value, rewrite, verify
from refcomp.ir.errors import (
    FormatError,
    GraphError,
    InputError,
    OutOfRange,
    RefcompError,
    ScheduleError,
    TraceError,
    TraceWarning,
    TuningWarning,
    Unsupported,
)
from refcomp.moved import install as _keep_old_paths
from refcomp.report.dumps import dump_if_asked as _dump_if_asked
from refcomp.report.notebook import register as _register_displays
from refcomp.report.profiling import profile
from refcomp.runtime import forks as _forks  # noqa: F401  (it registers its hooks)
from refcomp.text import parse
from refcomp.tracing import asarray, cond, define_op, scan, trace, while_loop

_OBSERVERS.append(_dump_if_asked)
_register_displays()
_keep_old_paths()

__version__ = "0.1.0"
__all__ = [
    "Builder",
    "Dim",
    "Engine",
    "EngineError",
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
    "TraceWarning",
    "TuningWarning",
    "Unsupported",
    "Value",
    "asarray",
    "autodiff",
    "check",
    "compile",
    "cond",
    "define_op",
    "events",
    "export",
    "fuzz",
    "grad",
    "interpret",
    "jit",
    "layout",
    "load",
    "loops",
    "nn",
    "parse",
    "passes",
    "plan",
    "profile",
    "profiler",
    "report",
    "rewrite",
    "save",
    "scan",
    "streams",
    "trace",
    "tuning",
    "value_and_grad",
    "verify",
    "vjp",
    "while_loop",
]
