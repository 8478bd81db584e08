"""A graph as Python-like pseudo-code: less exact than the `.rc` text, and easier on the eye."""

from __future__ import annotations

import json
import keyword
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from refcomp.ir import Graph, Node, Value
from refcomp.ir.bodies import is_control
from refcomp.ir.names import Names
from refcomp.ir.printable import printable
from refcomp.ops.control import COND, PROJECT, SCAN
from refcomp.runtime.explain_flow import why_it_ends


def pseudocode(graph: Graph) -> str:
    """A function with a statement for each op. A kernel, a loop or a branch is a block."""
    scope = _Scope(Names())
    parameters = ", ".join(f"{scope.spell(value.name)}: {value.type}" for value in graph.inputs)
    lines = [*scope.block(graph), f"return {scope.listed(graph.outputs)}"]
    body = "".join(f"    {line}\n" for line in lines)
    return f"def {_identifier(graph.name)}({parameters}):\n{body}"


@dataclass(frozen=True)
class _Scope:
    """The names of one graph. A body has its own, but Python's blocks share theirs."""

    taken: Names
    loop_body: Graph | None = None
    known: dict[str, str] = field(default_factory=dict)
    results: dict[Value, list[str]] = field(default_factory=dict)  # each tuple's parts

    def spell(self, name: str) -> str:
        if name not in self.known:
            own = name.removeprefix(f"{self.loop_body.name}/") if self.loop_body else name
            self.known[name] = self.taken.fresh(_identifier(own))
        return self.known[name]

    def word(self, value: Value) -> str:
        return _number(value) or self.spell(value.name)

    def listed(self, values: Sequence[Value]) -> str:
        return ", ".join(map(self.word, values))

    def block(self, graph: Graph) -> list[str]:
        arrays = [c for c in graph.constants if not _number(c)]
        lines = [f"{self.spell(c.name)} = constant({c.type})" for c in arrays]
        for node in graph.nodes:
            if node.op == "kernel":
                reason = printable(why_it_ends(node, self.loop_body))
                lines.append(f"with kernel():  # ends because {reason}")
                lines += _indented(self.block(node.attrs["body"]))
            elif node.op == PROJECT:
                part = self.results[node.operands[0]][node.attrs["index"]]
                lines.append(f"{self.spell(node.name)}: {node.result.type} = {part}")
            elif is_control(node):
                lines += self._branch(node) if node.op == COND else self._loop(node)
            else:
                lines.append(statement(graph, node, self.spell) + _origin(node))
        return lines

    def _loop(self, node: Node) -> list[str]:
        body: Graph = node.attrs["body"]
        count = node.attrs.get("carries", len(body.outputs))
        own = count + node.attrs.get("scanned", 0)  # the inputs that are not captures
        inner = self._inside(
            body.inputs[own:], node.operands[own:], None if node.op == SCAN else body
        )
        carries = [inner.word(x) for x in body.inputs[:count]]
        stacks = [self.taken.fresh("rows") for _ in body.outputs[count:]]
        self.results[node.result] = [*carries, *(f"stack({rows})" for rows in stacks)]
        if node.op != SCAN:
            heading = f"while {carries[0]}:"
        elif own == count:
            heading = f"for _ in range({node.attrs['length']}):"
        else:
            arrays = self.listed(node.operands[count:own])
            arrays = arrays if own == count + 1 else f"zip({arrays})"
            heading = f"for {inner.listed(body.inputs[count:own])} in {arrays}:"
        trip = inner.block(body)
        stacked = zip(stacks, body.outputs[count:], strict=True)
        trip += [f"{rows}.append({inner.word(row)})" for rows, row in stacked]
        trip += _assignment(carries, inner.listed(body.outputs[:count]))
        before = _assignment(carries, self.listed(node.operands[:count]))
        before += [f"{rows} = []" for rows in stacks]
        return [*before, heading + _origin(node), *_indented(trip)]

    def _branch(self, node: Node) -> list[str]:
        count = len(node.attrs["if_true"].outputs)
        results = [self.taken.fresh(_identifier(node.name)) for _ in range(count)]
        self.results[node.result] = results

        def side(body: Graph) -> list[str]:
            inner = self._inside(body.inputs, node.operands[1:], None)
            return _indented(inner.block(body) + _assignment(results, inner.listed(body.outputs)))

        heading = f"if {self.word(node.operands[0])}:{_origin(node)}"
        return [heading, *side(node.attrs["if_true"]), "else:", *side(node.attrs["if_false"])]

    def _inside(
        self, captures: Sequence[Value], operands: Sequence[Value], loop_body: Graph | None
    ) -> _Scope:
        """A capture goes by the name that it has outside."""
        known = {x.name: self.word(y) for x, y in zip(captures, operands, strict=True)}
        return _Scope(self.taken, loop_body, known)


def _assignment(names: Sequence[str], values: str) -> list[str]:
    return [f"{', '.join(names)} = {values}"] if names else []


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines or ["pass"]]


def _origin(node: Node) -> str:
    return f"  # {printable(node.origins[0])}" if node.origins else ""


def statement(graph: Graph, node: Node, spell: Callable[[str], str] = str) -> str:
    """One op on one line. It shows all that a pass can change about it, but for its bodies."""
    words = [_number(value) or spell(value.name) for value in node.operands]
    if node.op != "kernel":
        words += [f"{k}={_literal(x)}" for k, x in node.attrs.items() if not isinstance(x, Graph)]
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
