"""A graph as Python-like pseudo-code: less exact than the `.rc` text, and easier on the eye."""

from __future__ import annotations

import json
import keyword
import re
from collections.abc import Callable
from typing import Any

from refcomp.ir import Graph, Node, Value
from refcomp.ir.names import Names
from refcomp.ir.printable import printable


def pseudocode(graph: Graph) -> str:
    """A function with one statement for each op. A kernel is a block around its ops."""
    names, known = Names(), dict[str, str]()

    def spell(name: str) -> str:
        if name not in known:
            known[name] = names.fresh(_identifier(name))
        return known[name]

    def block(body: Graph) -> list[str]:
        lines = [f"{spell(c.name)} = constant({c.type})" for c in body.constants if not _number(c)]
        for node in body.nodes:
            if node.op == "kernel":
                lines.append(f"with kernel():  # ends because {printable(node.attrs['reason'])}")
                lines += [f"    {line}" for line in block(node.attrs["body"])]
            else:
                origin = f"  # {printable(node.origins[0])}" if node.origins else ""
                lines.append(statement(body, node, spell) + origin)
        return lines

    parameters = ", ".join(f"{spell(value.name)}: {value.type}" for value in graph.inputs)
    lines = block(graph)
    lines.append(f"return {', '.join(_number(v) or spell(v.name) for v in graph.outputs)}")
    body = "".join(f"    {line}\n" for line in lines)
    return f"def {_identifier(graph.name)}({parameters}):\n{body}"


def statement(graph: Graph, node: Node, spell: Callable[[str], str] = str) -> str:
    """One op on one line. It shows all that a pass can change about it."""
    words = [_number(value) or spell(value.name) for value in node.operands]
    if node.op != "kernel":
        words += [f"{key}={_literal(value)}" for key, value in node.attrs.items()]
    order = f" @ order{graph.order(node.result)}" if node.name in graph.orders else ""
    return f"{spell(node.name)}: {node.result.type}{order} = {node.op}({', '.join(words)})"


def _number(value: Value) -> str:
    """A scalar constant reads best as its value."""
    return str(value.data[()]) if value.data is not None and value.ndim == 0 else ""


def _literal(value: Any) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)


def _identifier(name: str) -> str:
    word = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    return word if word.isidentifier() and not keyword.iskeyword(word) else f"v_{word}"
