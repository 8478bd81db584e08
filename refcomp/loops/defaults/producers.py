"""Questions about the stages that feed a stage, for deciding which loops they can share with it."""

from __future__ import annotations

from refcomp.loops.stage import Inside, Stage, Stages, readers

MOST_PARTS = 8


def unplaced_producers(stages: Stages, stage: Stage) -> list[Stage]:
    """The stages that feed this one, directly or not, and are in no loop yet. Nearest first."""
    needed, found = {load.buffer for load in stage.loads}, []
    for other in reversed(stages):
        if other.buffer in needed and other.inside is None:
            found.append(other)
            needed |= {load.buffer for load in other.loads}
    return found


def shared_loops(stages: Stages, stage: Stage) -> list[str]:
    """The spatial loops along which the producers can be cut, with nothing computed twice.

    A softmax's maximum can be cut along the rows, `i`, but not along the columns, `j`:

    >>> import numpy as np, refcomp as rc
    >>> nest = rc.loops.lower(rc.trace(rc.nn.softmax, np.ones((4, 9), "f")))
    >>> shared_loops(nest.stages, nest.stages[-1])
    ['i']
    """
    # For each spatial loop, the loops of any stage that advance when it does.
    moves_with = {x.name: {x.name} for x in stage.loops if not x.reduces and x.extent > 1}
    shared, any_producer_shares = set(moves_with), False
    for producer in unplaced_producers(stages, stage):
        loads = [load for _, load in readers(stages, producer.buffer)]
        cuts, joined = set(), joined_loops(producer)  # those stay whole, to be unrolled
        for loop, moving in moves_with.items():
            for axis, written in enumerate(producer.index):
                moves = all(load.index[axis].names & moving for load in loads)
                if moves and joined.isdisjoint(written.names):
                    moving |= written.names
                    cuts.add(loop)
        if shared & cuts:  # a producer that shares nothing will be computed whole, beforehand
            shared, any_producer_shares = shared & cuts, True
    return [loop for loop in moves_with if any_producer_shares and loop in shared]


def joined_loops(stage: Stage) -> set[str]:
    """The short loops that alone decide which part of a join an element is in."""
    tests = [c.names for x in stage.code if isinstance(x, Inside) for c in x.conditions]
    return {x.name for x in stage.loops if x.extent <= MOST_PARTS and {x.name} in tests}


def has_halo(stages: Stages, stage: Stage) -> bool:
    """Whether neighbouring rows need some of the same elements of a producer, as in a stencil."""
    for producer in unplaced_producers(stages, stage):
        loads = [load for _, load in readers(stages, producer.buffer)]
        row_offsets = {tuple(part.constant for part in load.index[:-1]) for load in loads}
        if len(row_offsets) > 1:
            return True
    return False
