"""Import paths of earlier releases, which lead to where the code is today.

Users' programs, instructors' labs and pickles name them. Nothing in refcomp itself does.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from refcomp import plan, streams

MODULES = {
    "refcomp.difftest.blame": "refcomp.difftest.judging.blame",
    "refcomp.difftest.bounds": "refcomp.difftest.judging.bounds",
    "refcomp.difftest.campaign": "refcomp.difftest.campaigns.campaign",
    "refcomp.difftest.case": "refcomp.difftest.generating.case",
    "refcomp.difftest.choices": "refcomp.difftest.generating.choices",
    "refcomp.difftest.draft": "refcomp.difftest.generating.draft",
    "refcomp.difftest.findings": "refcomp.difftest.campaigns.findings",
    "refcomp.difftest.generator": "refcomp.difftest.generating.generator",
    "refcomp.difftest.hazards": "refcomp.difftest.judging.hazards",
    "refcomp.difftest.isolation": "refcomp.difftest.judging.isolation",
    "refcomp.difftest.progress": "refcomp.difftest.campaigns.progress",
    "refcomp.difftest.rounding": "refcomp.difftest.judging.rounding",
    "refcomp.difftest.shrinker": "refcomp.difftest.generating.shrinker",
    "refcomp.difftest.targets": "refcomp.difftest.campaigns.targets",
    "refcomp.difftest.trial": "refcomp.difftest.campaigns.trial",
    "refcomp.difftest.verdict": "refcomp.difftest.judging.verdict",
    "refcomp.difftest.worker": "refcomp.difftest.campaigns.worker",
    "refcomp.loops.cache_model": "refcomp.loops.emit.cache_model",
    "refcomp.loops.cost": "refcomp.loops.emit.cost",
    "refcomp.loops.default": "refcomp.loops.defaults.placement",
    "refcomp.loops.elements": "refcomp.loops.lowering.elements",
    "refcomp.loops.evaluator": "refcomp.loops.emit.evaluator",
    "refcomp.loops.expand": "refcomp.loops.emit.expand",
    "refcomp.loops.legality": "refcomp.loops.steps.legality",
    "refcomp.loops.printer": "refcomp.loops.emit.printer",
    "refcomp.loops.routine": "refcomp.loops.emit.routine",
    "refcomp.loops.scheduler": "refcomp.loops.defaults.scheduler",
    "refcomp.loops.staging": "refcomp.loops.steps.storage",
    "refcomp.loops.streaming": "refcomp.loops.defaults.memory_bound",
    "refcomp.loops.terms": "refcomp.loops.lowering.terms",
    "refcomp.loops.tiling": "refcomp.loops.defaults.tiling",
    "refcomp.runtime.bridge": "refcomp.engine.bridge",
    "refcomp.runtime.dlpack": "refcomp.engine.dlpack",
    "refcomp.runtime.engine": "refcomp.engine.tasks",
    "refcomp.runtime.regions": "refcomp.engine.regions",
    "refcomp.streams.memory": "refcomp.plan.memory",
}


class _Importer:
    """Finds an old path, and loads the new module itself under that name."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        name = placeholder.__name__
        sys.modules[name] = importlib.import_module(MODULES[name])


def install() -> None:
    sys.meta_path.append(_Importer())
    importlib.import_module("refcomp.runtime.engine")  # `rc.runtime.engine` needs no import
    for name in ("Arena", "Lifetime", "plan_memory"):
        setattr(streams, name, getattr(plan, name))
        streams.__all__.append(name)
