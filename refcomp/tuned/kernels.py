"""A kernel without its names, so that equal layers, in any model, share their tuning."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any, TypeAlias

from refcomp.loops import Nest, Target, default_schedule

Choices: TypeAlias = Mapping[str, Any]
"""From `STAGE.NAME` to a value. The last stage is `out`, and the others `stage0` and so on."""

NAMES_A_LOOP = ("vector", "place")


def structure(nest: Nest) -> str:
    """A digest of a kernel's ops, types and orders. Names and the values of weights are left out.

    >>> import numpy as np, refcomp as rc
    >>> def digest(fn, size):
    ...     return structure(rc.loops.lower(rc.trace(fn, np.ones(size))))
    >>> digest(lambda x: x * 2, 8) == digest(lambda y: y * 3, 8) != digest(lambda x: x * 2, 9)
    True
    """
    graph = nest.graph
    numbers = {value: n for n, value in enumerate(graph.values)}
    values = [(str(x.type), graph.order(x), x.data is None) for x in graph.values]
    nodes = [
        (node.op, [numbers[x] for x in node.operands], sorted(map(str, node.attrs.items())))
        for node in graph.nodes
    ]
    return _digest([values, nodes])


def defaults_of(scheduled: Nest) -> str:
    """A digest of the default's choices. What beat them says nothing about other defaults."""
    return _digest([(x.name, x.value) for x in scheduled.choices if x.name not in NAMES_A_LOOP])


def aliases(lowered: Nest) -> dict[str, str]:
    """From each stage's name, which comes from the model, to the one that `Choices` has for it."""
    named = {stage.name: f"stage{n}" for n, stage in enumerate(lowered.stages)}
    return {**named, lowered.output.name: "out"}


def renamed(choices: Choices, names: Mapping[str, str]) -> dict[str, Any]:
    """The choices under other names of their stages. A producer's loops begin with its name.

    >>> renamed({"mean.vector": "mean_k", "mean.width": 8}, {"mean": "stage0"})
    {'stage0.vector': 'stage0_k', 'stage0.width': 8}
    """
    result = {}
    for key, value in choices.items():
        stage, _, name = key.rpartition(".")
        is_loop = name in NAMES_A_LOOP and isinstance(value, str)
        new = value.replace(f"{stage}_", f"{names[stage]}_") if is_loop else value
        result[f"{names[stage]}.{name}"] = new
    return result


def in_own_names(lowered: Nest, choices: Choices) -> dict[str, Any]:
    return renamed(choices, {alias: name for name, alias in aliases(lowered).items()})


def scheduled_with(lowered: Nest, target: Target, choices: Choices) -> Nest:
    return default_schedule(lowered, target, choices=in_own_names(lowered, choices))


def _digest(data: object) -> str:
    return hashlib.sha256(repr(data).encode()).hexdigest()[:16]
