"""Printing a nest as the plain Python loops that it stands for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from refcomp.loops.emit.expand import expand
from refcomp.loops.emit.phases import phases
from refcomp.loops.index import Index
from refcomp.loops.stage import (
    Apply,
    Buffer,
    Check,
    Const,
    Inside,
    Load,
    Lookup,
    Number,
    Prefetch,
    Stages,
)
from refcomp.loops.statements import For, If, Local, Sort, Statements, Store

INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_ITERATORS = {"serial": "range", "parallel": "parallel", "vector": "vector", "unrolled": "unrolled"}
_LONGEST_INLINED = 48  # characters


def print_stages(stages: Stages, expanded: bool = False) -> str:
    lines = []
    for stage, statements in phases(stages):
        if stage.buffer.overwrites:
            lines.append(f"{stage.name} = {stage.buffer.overwrites.name}")
        elif not stage.buffer.value:
            lines.append(f"{stage.name} = shared({stage.buffer.type})")
        lines += print_statements(expand(statements) if expanded else statements)
    return "\n".join(lines)


def print_statements(statements: Statements) -> Iterator[str]:
    for statement in statements:
        match statement:
            case For(loop, body, stops):
                end = f"min({loop.extent}, {', '.join(map(str, stops))})" if stops else loop.extent
                yield f"for {loop.name} in {_ITERATORS[loop.kind]}({end}):"
                yield from (f"    {line}" for line in print_statements(body))
            case If(conditions, body):
                yield f"if {_all(conditions)}:"
                yield from (f"    {line}" for line in print_statements(body))
            case Local(buffer, body):
                yield f"{buffer.name} = local({buffer.type})"
                yield from print_statements(body)
            case Store(guards=guards) if guards:
                yield f"if {_all(guards)}:"
                yield from (f"    {line}" for line in _print_store(statement))
            case Store():
                yield from _print_store(statement)


def comparison(condition: Index) -> tuple[Index, str, Index]:
    """`condition >= 0`, turned round to read as people write it."""
    variable = Index(condition.partition(set())[1].terms or condition.terms)
    bound = condition - variable  # a number, and perhaps lengths
    if all(factor < 0 for _, factor in variable.terms):
        return variable * -1, "<", bound + 1
    return variable, ">=", bound * -1


def _all(conditions: Sequence[Index]) -> str:
    return " and ".join(" ".join(map(str, comparison(c))) for c in conditions) or "True"


def _element(buffer: Buffer, index: Sequence[Index]) -> str:
    return f"{buffer.name}[{', '.join(map(str, index))}]" if index else buffer.name


def _print_store(store: Store) -> Iterator[str]:
    """A value that is used once is written where it is used. The others get a line each."""
    if isinstance(store, Sort):
        yield f"merge_sort({store.keys.name}, {store.buffer.name})"
        return
    uses = Counter(
        [*store.values, *(a for s in store.code if isinstance(s, Apply) for a in s.args)]
    )
    spelled: dict[str, str] = {}
    compound: set[str] = set()

    def operand(name: str) -> str:
        return f"({spelled[name]})" if name in compound else spelled[name]

    for instruction in store.code:
        match instruction:
            case Check(_, arg, _):
                yield f"check({spelled[arg]})"
                continue
            case Lookup(name, arg, _):
                yield f"{name} = {spelled[arg]}"
                continue
            case Prefetch(_, buffer, offset):
                yield f"prefetch({buffer.name}.flat[{offset}])"
                continue
            case Load(_, buffer, index, _):
                text = _element(buffer, index)
            case Const(_, value):
                text = str(value)
            case Number(_, number):
                text = f"int64({number})"
            case Inside(_, conditions):
                text = _all(conditions)
            case Apply(_, op, args, _) if op in INFIX:
                text = f" {INFIX[op]} ".join(map(operand, args))
            case Apply(_, op, args, dtype):
                text = f"{dtype if op == 'cast' else op}({', '.join(spelled[a] for a in args)})"
        if isinstance(instruction, Apply | Inside) and (
            uses[instruction.name] > 1 or len(text) > _LONGEST_INLINED
        ):
            yield f"{instruction.name} = {text}"
            text = instruction.name
        elif isinstance(instruction, Apply) and instruction.op in INFIX:
            compound.add(instruction.name)
        spelled[instruction.name] = text
    target, value = _element(store.buffer, store.index), spelled[store.values[0]]
    match store.reducer:
        case None:
            yield f"{target} = {value}"
        case "multiply_add":
            yield f"{target} += {' * '.join(map(operand, store.values))}"
        case "add" | "multiply":
            yield f"{target} {INFIX[store.reducer]}= {value}"
        case _:
            yield f"{target} = {store.reducer}({target}, {value})"
