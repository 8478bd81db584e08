"""What a graph may have beyond plain ops on fixed shapes, and how often it gets each.

A user's pass was not written for these, so it meets them only on request. Some add ops or dtypes.
The others become settings, which take effect when the case is tried, so they survive shrinking.
"""

from __future__ import annotations

import random
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from refcomp.ir import OPS
from refcomp.ir.errors import InputError
from refcomp.ir.types import DType, as_dtype
from refcomp.ops.control import PROJECT

EVERY_FEATURE = "all"
CHANCES = {
    "updates": 0.35,
    "sorts": 0.35,
    "control": 0.3,
    "narrow": 0.15,
    "lengths": 0.25,
    "gradients": 0.12,
    "choices": 0.45,
    "fast_math": 0.02,  # its patterns are large, so each costs as much as ten other graphs
    "bad_indices": 0.4,
}
FAMILY_OF = {"updates": "update", "sorts": "sort", "control": "control"}
AS_SETTINGS = ("lengths", "gradients", "choices", "bad_indices")


def known_features(names: Iterable[str]) -> list[str]:
    asked = set(names)
    if unknown := asked - {*CHANCES, EVERY_FEATURE, "none"}:
        known = ", ".join(CHANCES)
        raise InputError(f"no feature is named {min(unknown)!r}. Use all, none, or any of {known}")
    return [name for name in CHANCES if name in asked or EVERY_FEATURE in asked]


def some_features(names: Iterable[str], rng: random.Random) -> list[str]:
    """Those of one graph. A feature that is asked for alone is in every graph."""
    asked = known_features(names)
    return [name for name in asked if rng.random() < max(CHANCES[name], 1 / len(asked) ** 2)]


def widened(
    ops: list[str], dtypes: list[DType], features: Collection[str]
) -> tuple[list[str], list[DType]]:
    families = {FAMILY_OF.get(name) for name in features}
    more = [op.name for op in OPS.values() if op.family in families and op.name != PROJECT]
    if "narrow" in features:  # they take float32's place, or few graphs would have any
        narrow = [as_dtype("float16"), as_dtype("bfloat16")] * 4
        dtypes = [*narrow, *(dtype for dtype in dtypes if dtype != np.float32)]
    return list(dict.fromkeys([*ops, *more])), dtypes


def settings_for(features: Collection[str], rng: random.Random) -> dict[str, Any]:
    settings: dict[str, Any] = {x: rng.randrange(1000) for x in AS_SETTINGS if x in features}
    return settings | ({"fast_math": True} if "fast_math" in features else {})
