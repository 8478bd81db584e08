"""One program, traced, against the same program in plain NumPy.

Every variable is compared, and so is every argument after the call. If any differs, the program is
run again a statement longer each time, to find the first that goes wrong.
"""

from __future__ import annotations

import importlib
import re
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.difftest.judging.blame import check
from refcomp.difftest.judging.report import Report
from refcomp.difftest.judging.verdict import Difference, failure
from refcomp.difftest.programs.script import Script, is_same, variables_in
from refcomp.interpreter import run
from refcomp.ir.errors import OutOfRange, RefcompError, TraceWarning
from refcomp.runtime.writes import writable_arrays
from refcomp.tracing.trace import Call
from refcomp.tracing.trees import unflatten

EPSILONS = 16  # that a result may be off by, times the largest number in its statement
CALLED = re.compile(r"(?:np|\w|\)|\])\.([\w.]+)\(")


class Refused(Exception):
    """refcomp said that it cannot do this, or warned. That is no failure."""


class Miscompiled(Exception):
    def __init__(self, report: Report) -> None:
        self.report = report


def try_script(script: Script, jit: bool = False) -> tuple[Report, Counter[str]]:
    """The verdict, and what the program covered."""
    covered = Counter({f"function {name}" for name in CALLED.findall("\n".join(script.body))})
    covered["statements"] = len(script.body)
    try:
        expected, found = script.run(), script.run(_traced(script, jit))
        if all(_difference(name, x, found[name], [x]) is None for name, x in expected.items()):
            return Report(("tracing",)), covered
    except Refused:
        covered["refused"] = 1
    except Miscompiled as error:
        return error.report, covered
    except Exception:
        covered["raised"] = 1
    difference = _first_difference(script)
    return Report((), "tracing", difference) if difference else Report(("tracing",)), covered


def _first_difference(script: Script) -> Difference | None:
    """A statement that reads a number which was rounded otherwise may give anything."""
    rounded, before = set[str](), script.arguments()
    for n, line in enumerate(script.body, 1):
        if rounded & variables_in(line):
            break
        start = replace(script, body=script.body[:n])
        expected = start.run()
        try:
            found = start.run(_traced(start, False))
        except Refused:
            break
        except Exception as error:
            return replace(failure(error), origin=line)
        read = [x[name] for x in (before, expected) for name in variables_in(line) if name in x]
        for name in expected.keys() - rounded:
            if difference := _difference(name, expected[name], found[name], read):
                return replace(difference, origin=line)
        rounded |= {name for name, x in expected.items() if not is_same(x, found[name])}
        before = expected
    return None


def _traced(script: Script, jit: bool) -> Callable[..., Any]:
    """What `rc.jit` makes of the function, but run by the interpreter unless `jit` is true."""
    function = script.function(importlib.import_module(script.namespace))

    def call(*arguments: Any) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                warnings.simplefilter("error", TraceWarning)
                traced = Call(function, arguments, {})
                graph, skeleton, _, names = traced.trace()
            arrays, inputs = [x for _, x in traced.arrays], [value.name for value in graph.inputs]
            writes = {graph.output_names.index(out): inputs.index(x) for out, x in names.items()}
            written = writable_arrays(graph, writes, arrays)
        except OutOfRange:
            raise
        except (RefcompError, TraceWarning) as refusal:
            raise Refused from refusal
        if jit and graph.outputs and not (report := check(graph, *arrays, writes=names)):
            raise Miscompiled(report)
        results = [np.array(x) for x in run(graph, [np.asarray(x) for x in arrays])]
        for position, array in written.items():
            array[...] = results[position]
        return unflatten(skeleton, iter(results))

    return call


def _difference(name: str, a: Any, b: Any, involved: list[Any]) -> Difference | None:
    expected, found = np.asarray(a), np.asarray(b)
    if (expected.dtype, expected.shape) != (found.dtype, found.shape):
        types = [f"{x.dtype}{list(x.shape)}" for x in (found, expected)]
        return Difference("its type is {}, and in NumPy {}".format(*types), name)
    if is_same(expected, found):
        return None
    right = expected == found
    if expected.dtype.kind == "f":
        arrays = [np.asarray(x) for x in involved]
        sizes = [abs(x.astype(float)) for x in arrays]
        largest = max(x[np.isfinite(x)].max(initial=1) for x in sizes)
        epsilon = max(np.finfo(x.dtype).eps for x in (expected, *arrays) if x.dtype.kind == "f")
        allowed = EPSILONS * float(epsilon) * largest
        right = np.isclose(found.astype(float), expected.astype(float), 0, allowed, equal_nan=True)
    if np.all(right):
        return None
    at = tuple(map(int, np.unravel_index(np.argmin(right), expected.shape)))
    problem = f"wrong elements: {np.size(right) - np.sum(right)} of {np.size(right)}"
    return Difference(problem, name, "", "", at, expected[at], found[at])
