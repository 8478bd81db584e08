"""The stored forms of a graph: `.rc` text for people, and JSON for programs."""

from refcomp.text.json_form import from_json, to_json
from refcomp.text.parser import parse

__all__ = ["from_json", "parse", "to_json"]
