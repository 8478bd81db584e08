"""Random graphs that are valid by construction, and whose results are mostly finite.

The generator runs each node as it adds it. So it knows every value, can keep indices in range, and
can throw away a node that turns most of its operand into NaN, after which nothing would be tested.
"""

from __future__ import annotations

import random
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.difftest.generating.bodies import add_control
from refcomp.difftest.generating.case import Case, random_settings, random_writes
from refcomp.difftest.generating.choices import rest_of
from refcomp.difftest.generating.draft import Draft, TooLarge
from refcomp.difftest.generating.features import settings_for, some_features, widened
from refcomp.difftest.generating.motifs import add_motif
from refcomp.ir import OPS, lookup
from refcomp.ir.bodies import is_control
from refcomp.ir.errors import GraphError, InputError, RefcompError
from refcomp.ir.types import DTYPES, DType, as_dtype, kind
from refcomp.ops.control import PROJECT

FAMILIES = {"elementwise": 38, "view": 20, "reduce": 12, "contraction": 14, "composite": 7}
FAMILIES |= {"join": 6, "window": 7, "gather": 4, "scan": 2, "update": 20, "sort": 4, "control": 14}
EVERY_OP = "all"
SMALL_ROOM = 150
FAVOURITES = {"add": 8, "multiply": 8, "subtract": 5, "divide": 5, "cast": 8, "where": 4, "sum": 3}
FAVOURITES |= {"maximum": 3, "negative": 3, "power": 3, "exp": 2, "log": 2, "transpose": 2}
FAVOURITES |= {"slice": 3, "reshape": 2}
PARTNERS = {"exp": "log", "log": "exp", "conv": "batch_norm", "matmul": "add", "pad": "max_pool"}
PARTNERS |= {"multiply": "add", "add": "subtract", "divide": "multiply", "sqrt": "multiply"}


def generate(
    seed: int | str,
    ops: Iterable[str] | None = None,
    dtypes: Iterable[Any] | None = None,
    *,
    features: Iterable[str] = (),
    small: bool = False,
) -> Case:
    """A random graph, with inputs and settings. The same seed always gives the same case.

    It may have any of the `features` that `fuzz` lists. A `small` one suits the nest evaluator.
    """
    rng, drawn = random.Random(seed), some_features(features, random.Random(f"{seed}/features"))
    names, types = widened(*choose(ops, dtypes), drawn)
    for _ in range(100):
        draft = Draft(rng, names, types)
        draft.room = SMALL_ROOM if small else draft.room
        add_motif(draft, drawn)
        for _ in range(rng.choice([1, 2, 2, 3, 3, 4, 4, 5, 6, 9]) // (1 + len(draft.made) // 2)):
            any(grow(draft) for _ in range(10))
        if draft.made:
            case = _finish(draft)
            settings = {**case.settings, **settings_for(drawn, rng)}
            if "fast_math" in settings:  # unfused, Winograd's transforms are 200 kernels of one op
                settings.pop("fuse", None)
            return replace(case, settings=settings)
    raise InputError(f"no graph can be made of {', '.join(names)} in {', '.join(map(str, types))}")


def choose(
    ops: Iterable[str] | None, dtypes: Iterable[Any] | None
) -> tuple[list[str], list[DType]]:
    """The ops and the dtypes to draw from, or a refusal.

    Ops that came after the first release must be asked for, by name or with "all". Likewise
    float16 and bfloat16 must be named. So a seed keeps its graph, and a pass is not handed what
    its author never knew.
    """
    asked = set(ops or ()) or {name for name, op in OPS.items() if op.since == 1}
    if EVERY_OP in asked and EVERY_OP not in OPS:
        asked = asked - {EVERY_OP} | set(OPS)
    types = sorted({as_dtype(dtype) for dtype in dtypes or DTYPES}, key=str)
    kinds = {kind(dtype) for dtype in types}
    try:
        known = [lookup(name) for name in sorted(asked - {PROJECT})]
    except GraphError as error:
        raise InputError(str(error)) from None
    names = [op.name for op in known if op.family in FAMILIES and kinds & set(op.kinds)]
    if not names:
        raise InputError(f"none of these ops takes {' or '.join(map(str, types))}")
    return names, types


def grow(d: Draft) -> bool:
    """Try to add a node. Whatever a failed try leaves behind is dead code."""
    rng, last = d.rng, d.builder.producer(d.made[-1]) if d.made else None
    families = [OPS[name].family for name in d.ops]
    family = rng.choices(
        *zip(*((f, w) for f, w in FAMILIES.items() if f in families), strict=True)
    )[0]
    names = [name for name in d.ops if OPS[name].family == family]
    op, again = rng.choices(names, [FAVOURITES.get(name, 1) for name in names])[0], rng.random()
    if last and again < 0.25:  # passes look for pairs, and for nodes that are nearly twins
        op = PARTNERS.get(last.op, last.op) if again < 0.08 else last.op
    if op not in d.ops:
        return False
    try:
        if OPS[op].family == "control":
            add_control(d, op, grow)
            return True
        twin = last is not None and 0.19 < again < 0.25
        x = last.operands[op == "where"] if last and twin else d.operand(op)
        operands, attrs = rest_of(d, op, x)
        value = d.add(op, *operands, **attrs)
    except (RefcompError, TooLarge):
        return False
    if np.isfinite(d.data[value]).sum() < 0.6 * value.size and rng.random() < 0.98:
        return False
    d.twins += [d.made[-1], value] if twin else []
    d.keep(value, operands)
    return True


def _finish(d: Draft) -> Case:
    read = {x for v in d.made for x in d.builder.producer(v).operands}  # type: ignore[union-attr]
    loops = [node for node in map(d.builder.producer, read) if node and is_control(node)]
    read |= {x for node in loops if node.op != PROJECT for x in node.operands}
    outputs = [v for v in d.made if v not in read][-d.rng.choice([1, 1, 1, 2, 3]) :]
    outputs += [v for v in d.twins[:2] if v not in outputs]
    extra = d.rng.choice(d.pool)  # drawn even if unused, so that a seed keeps its graph
    if d.rng.random() < 0.05:
        outputs.append(extra)
    graph = d.graph(outputs)
    settings = random_settings(graph, d.rng)
    if any(OPS[name].since > 1 for name in d.ops) and d.rng.random() < 0.4:
        seed = d.rng.randrange(1000)
        settings |= {"writes": seed} if random_writes(graph, seed) else {}
    return Case(graph, [d.data[v] for v in graph.inputs], settings)
