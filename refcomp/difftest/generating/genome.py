"""A graph as a few seeds, so that changing one seed changes one thing about it.

To mutate a graph itself is hard: a new shape must be carried through every later node. So what is
mutated is its *genome*, from which the generator builds it again. Each gene is an op, and a seed
for its operands and attributes. The inputs have a seed of their own.

    Genome(inputs=1, genes=(("exp", 5), ("log", 8)))      log(exp(x)), of some shape and dtype
    Genome(inputs=2, genes=(("exp", 5), ("log", 8)))      the same, of another
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from refcomp.difftest.generating.bodies import add_control
from refcomp.difftest.generating.case import Case
from refcomp.difftest.generating.choices import rest_of
from refcomp.difftest.generating.draft import LEAST_AXES, NUMBERS, Draft, TooLarge
from refcomp.difftest.generating.generator import grow
from refcomp.ir import OPS, Value
from refcomp.ir.errors import RefcompError
from refcomp.ir.types import DType, kind
from refcomp.passes import decompose

MOST_GENES = 6
ROOM = 300  # elements in one value


@dataclass(frozen=True)
class Alphabet:
    """What genomes are made of."""

    ops: list[str]
    dtypes: list[DType]
    likely_ops: Sequence[str] = ()
    likely_numbers: Sequence[float] = ()

    def gene(self, rng: random.Random) -> tuple[str, int]:
        is_likely = self.likely_ops and rng.random() < 0.8
        return rng.choice(self.likely_ops if is_likely else self.ops), rng.getrandbits(32)


@dataclass(frozen=True)
class Genome:
    inputs: int
    genes: tuple[tuple[str, int], ...]
    decomposed: bool = False
    """Whether composites, such as softmax, give way to their formulas."""


def random_genome(alphabet: Alphabet, rng: random.Random) -> Genome:
    genes = tuple(alphabet.gene(rng) for _ in range(rng.randint(1, 4)))
    return Genome(rng.getrandbits(32), genes, rng.random() < 0.3)


def mutated(genome: Genome, alphabet: Alphabet, rng: random.Random) -> Genome:
    genes, at = list(genome.genes), rng.randrange(len(genome.genes))
    match rng.choice(["inputs", "inputs", "seed", "seed", "op", "insert", "append", "delete"]):
        case "inputs":
            return replace(genome, inputs=rng.getrandbits(32))
        case "seed":
            genes[at] = genes[at][0], rng.getrandbits(32)
        case "insert" if len(genes) < MOST_GENES:
            genes.insert(at, alphabet.gene(rng))
        case "append" if len(genes) < MOST_GENES:
            genes.append(alphabet.gene(rng))
        case "delete" if len(genes) > 1:
            del genes[at]
        case _:
            genes[at] = alphabet.gene(rng)
    return replace(genome, genes=tuple(genes))


def build(genome: Genome, alphabet: Alphabet) -> Case:
    """A gene that cannot be expressed is left out. Every node that nothing reads is an output."""
    d = Draft(random.Random(genome.inputs), alphabet.ops, alphabet.dtypes)
    d.room, d.favourite_numbers = ROOM, [*NUMBERS, *list(alphabet.likely_numbers) * 2]
    _add_inputs(d, [op for op, _ in genome.genes])
    shows_more = d.rng.random() < 0.15
    for op, seed in genome.genes:
        d.rng = random.Random(seed)
        with suppress(RefcompError, TooLarge):
            _express(d, op)
    read = {x for node in d.graph(d.made).nodes for x in node.operands}
    outputs = [v for v in d.made if v not in read or (shows_more and d.rng.random() < 0.5)]
    graph = d.graph(outputs or d.pool[:1])
    arrays = [d.data[value] for value in graph.inputs]
    return Case(decompose(graph) if genome.decomposed else graph, arrays, {"edge_cases": True})


def _add_inputs(d: Draft, ops: Sequence[str]) -> None:
    """Three of one type, so that any can meet any other. Some are square, to be transposed."""
    rng, kinds = d.rng, {kind(dtype) for dtype in d.dtypes}
    for op in ops:
        kinds = kinds & set(OPS[op].kinds) or kinds
    allowed = [dtype for dtype in d.dtypes if kind(dtype) in kinds]
    dtype = rng.choice([rng.choice(allowed), d.dtype("".join(kinds))])
    ndim = max(rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 4]), *(LEAST_AXES.get(op, 0) for op in ops))
    shape = (rng.randint(2, 4),) * ndim if rng.random() < 0.3 else d.shape(ndim)
    d.pool += [d.fresh(shape, dtype, constant) for constant in (0, 0.3, 0.05)]


def _express(d: Draft, op: str) -> None:
    rng, least = d.rng, LEAST_AXES.get(op, 0)
    if OPS[op].family == "control":
        return add_control(d, op, grow)
    fitting = [v for v in d.pool if kind(v.dtype) in OPS[op].kinds and v.ndim >= least]
    if not fitting:
        return None
    x = fitting[-1] if rng.random() < 0.6 else rng.choice(fitting)
    operands, attrs = rest_of(d, op, x)
    operands = [v if v is x or rng.random() < 0.5 else _in_place_of(d, v, x) for v in operands]
    d.keep(d.add(op, *operands, **attrs), operands)
    return None


def _in_place_of(d: Draft, operand: Value, x: Value) -> Value:
    """An earlier node's result, if one could stand there. Rules look for trees, not just chains."""
    fitting = [
        v for v in d.made if v.dtype == operand.dtype and v.shape in (operand.shape, x.shape)
    ]
    return d.rng.choice([v for v in fitting if v is not x] or [operand])
