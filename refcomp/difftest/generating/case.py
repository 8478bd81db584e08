"""A case is all that it takes to repeat a trial: a graph, its inputs, and how to compile it.

The settings are plain data, so that they can be stored and shrunk. A schedule is a list of steps
that name loops by number, so it still applies when the graph around it has changed.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from refcomp.difftest.generating.tuned import random_choices
from refcomp.ir import Graph, Value
from refcomp.ir.errors import ScheduleError
from refcomp.ir.types import Array
from refcomp.layout import POLICIES, Layout, Policy
from refcomp.loops import Nest, Target, default_schedule
from refcomp.streams import SCHEDULERS

VERBS = {"split": 5, "reorder": 3, "fuse": 2, "parallel": 3, "vectorize": 4, "unroll": 1}
VERBS |= {"accumulate": 2, "rfactor": 2, "pack": 2, "compute_at": 3, "prefetch": 1}
FACTORS = (1, 2, 2, 3, 4, 4, 5, 8, 8, 16)
AS_THEY_ARE = ("fuse", "streams", "scheduler", "parallel", "fast_math")
MOST_UNROLLED = 4  # copies; more would only spend compile time


@dataclass(frozen=True)
class Case:
    graph: Graph
    inputs: Sequence[Array]
    settings: Mapping[str, Any] = field(default_factory=dict)

    def arrays(self) -> list[Array]:
        """The inputs as they are passed: with the setting `strided`, backwards and with gaps."""
        if not self.settings.get("strided"):
            return list(self.inputs)
        return [np.repeat(x[::-1], 2, 0)[::-2] if x.ndim else x for x in self.inputs]

    def options(self) -> dict[str, Any]:
        """The settings as options of `compile`. They say nothing of the machine that runs them."""
        given = self.settings
        options = {key: given[key] for key in AS_THEY_ARE if key in given}
        options["threads"] = given.get("threads", 1)
        options["target"] = Target(**given.get("target", {}))
        layout = given.get("layout", "cost")
        options["layout"] = layout if isinstance(layout, str) else random_policy(layout)
        if isinstance(given.get("scheduler"), int):
            options["scheduler"] = random_scheduler(given["scheduler"])
        ranks = {node.name: node.result.ndim for node in self.graph.nodes}
        pins = given.get("pins", {}).items()
        options["pins"] = {name: tuple(o) for name, o in pins if ranks.get(name) == len(o)}
        if "writes" in given:
            options["writes"] = random_writes(self.graph, given["writes"])

        def schedule(nest: Nest, target: Target) -> Nest:
            start = default_schedule(nest, target) if given.get("after_default") else nest
            return apply_steps(start, given["steps"])

        if "steps" in given:
            options["stages"] = {"schedule": schedule}
        elif "choices" in given:
            options["stages"] = {"schedule": partial(random_choices, seed=given["choices"])}
        return options


def random_settings(graph: Graph, rng: random.Random) -> dict[str, Any]:
    pinnable = [node for node in graph.nodes if node.result.ndim > 1]
    pinned = rng.sample(pinnable, min(len(pinnable), 1))
    cache = rng.choice([1 << 10, 16 << 10, 1 << 20])  # a small one makes small arrays need blocks
    target = {"lanes": rng.choice([4, 8, 16]), "registers": rng.choice([16, 32])}
    steps = [
        [verb, *(rng.randrange(1000) for _ in range(2))]
        for verb in rng.choices(list(VERBS), list(VERBS.values()), k=rng.randint(1, 8))
    ]
    streams = {"streams": rng.randint(2, 3), "scheduler": rng.choice(list(SCHEDULERS))}
    streams |= {"scheduler": rng.randrange(1000)} if rng.random() < 0.6 else {}
    chances: list[tuple[float, dict[str, Any]]] = [
        (0.25, {"layout": rng.choice(list(POLICIES))}),
        (0.15, {"layout": rng.randrange(1000)}),
        (0.15, {"pins": {n.name: rng.sample(range(n.result.ndim), n.result.ndim) for n in pinned}}),
        (0.06, {"fuse": False}),
        (0.7, {"threads": rng.randint(2, 5)}),
        (0.04, {"parallel": False}),
        (0.3, streams),
        (0.6, {"target": {**target, "l1_bytes": cache // 4, "l2_bytes": cache}}),
        (0.35, {"steps": steps, "after_default": rng.random() < 0.2}),
        (0.2, {"strided": True}),
    ]
    return {key: x for chance, some in chances if rng.random() < chance for key, x in some.items()}


def random_writes(graph: Graph, seed: int) -> dict[str, str]:
    """Each output goes into an input of its type, while there is one left."""
    rng, left, writes = random.Random(seed), list(graph.inputs), {}
    for name, output in dict(zip(graph.output_names, graph.outputs, strict=True)).items():
        if fitting := [x for x in left if x.type == output.type]:
            chosen = rng.choice([fitting[0], rng.choice(fitting)])
            writes[name] = chosen.name
            left.remove(chosen)
    return writes


def random_policy(seed: int) -> Policy:
    def at_random(graph: Graph) -> dict[Value, Layout]:
        rng = random.Random(seed)
        free = [node.result for node in graph.nodes if node.op != "reshape"]
        return {
            value: Layout(tuple(rng.sample(range(value.ndim), value.ndim)), "it was drawn by lot")
            for value in (*free, *graph.constants)
        }

    return at_random


def random_scheduler(seed: int) -> Callable[..., list[tuple[str, int]]]:
    """A sensible scheduler keeps a chain on one stream, where no wait is ever put to the test."""

    def at_random(graph: Graph, count: int, durations: Any) -> list[tuple[str, int]]:
        rng = random.Random(seed)
        return [(node.name, rng.randrange(count)) for node in graph.nodes]

    return at_random


def apply_steps(nest: Nest, steps: Sequence[Sequence[Any]]) -> Nest:
    """Each step goes to the first loop, counting from its own number, that does not refuse it."""
    for verb, first, detail in steps:
        loops = [name for name in nest.loops if nest.loop(name).extent > 1 or detail % 8 == 0]
        for n in range(len(loops)):
            with suppress(ScheduleError):
                nest = _step(nest, verb, loops[(first + n) % len(loops)], random.Random(detail))
                break
    return nest


def _step(nest: Nest, verb: str, loop: str, rng: random.Random) -> Nest:
    stage = next(s for s in nest.stages if any(x.name == loop for x in s.loops))
    own = [x.name for x in stage.loops]
    operand = rng.choice([load.buffer.name for load in stage.loads] or [""])
    match verb:
        case "split":
            return nest.split(loop, rng.choice(FACTORS))
        case "reorder":
            return nest.reorder(*rng.sample(own, len(own)))
        case "fuse":
            return nest.fuse(*own[own.index(loop) :][: rng.randint(2, 3)])
        case "vectorize":
            return nest.vectorize(loop, reduce=nest.loop(loop).reduces)
        case "unroll":
            unrolled = [name for name in nest.loops if nest.loop(name).kind == "unrolled"]
            if np.prod([nest.loop(name).extent for name in (*unrolled, loop)]) > MOST_UNROLLED:
                raise ScheduleError("it is too long to unroll")
            return nest.unroll(loop)
        case "pack":
            return nest.pack(operand, rng.choice([None, loop]))
        case "prefetch":
            return nest.prefetch(operand, loop)
        case "compute_at":
            earlier = itertools.takewhile(lambda s: s is not stage, nest.stages)
            return nest.compute_at(
                [stage.name, *(s.name for s in earlier if not s.inside)][-1], loop
            )
    return getattr(nest, verb)(loop)  # type: ignore[no-any-return]
