"""Print a pin of each dependency to the oldest version that pyproject.toml allows."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
for line in project["dependencies"] + project["optional-dependencies"]["explorer"]:
    requirement = Requirement(line)
    if requirement.marker is None or requirement.marker.evaluate():
        floors = [bound.version for bound in requirement.specifier if bound.operator == ">="]
        if not floors:
            raise SystemExit(f"pyproject.toml: {line} needs a floor, written with >=")
        print(f"{requirement.name}=={floors[0]}")
