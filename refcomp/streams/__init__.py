"""Streams: when each op can run, and which stream runs it.

Everything here is a pure function. Nothing runs a kernel, and all times are in milliseconds.
"""

from refcomp.streams.assignment import StreamPlan, assign_streams
from refcomp.streams.durations import read_durations
from refcomp.streams.schedulers import SCHEDULERS, Placement, split_balanced, split_waves
from refcomp.streams.timeline import Span, Timings, simulate

__all__ = [
    "SCHEDULERS",
    "Placement",
    "Span",
    "StreamPlan",
    "Timings",
    "assign_streams",
    "read_durations",
    "simulate",
    "split_balanced",
    "split_waves",
]
