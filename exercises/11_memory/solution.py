"""Lab 11: memory planning. The task is in README.md."""

import math


def place(buffers, after):
    """A dict from each buffer's name to its offset in the arena."""
    ended = []  # for each launch, those that are sure to be over when it starts
    for waits in after:
        ended.append(set(waits).union(*(ended[j] for j in waits)))

    def before(a, b):
        return all(i in ended[j] for i in a.steps for j in b.steps)

    offsets, placed = {}, []
    for buffer in sorted(buffers, key=lambda b: -b.nbytes):
        rivals = [b for b in placed if not before(b, buffer) and not before(buffer, b)]
        offset = 0
        for rival in sorted(rivals, key=lambda b: offsets[b.name]):
            if offsets[rival.name] >= offset + buffer.nbytes:
                break
            offset = max(offset, offsets[rival.name] + math.ceil(rival.nbytes / 64) * 64)
        offsets[buffer.name] = offset
        placed.append(buffer)
    return offsets


def order(operands, root):
    """A list of the ops' names, in an order that keeps the fewest results alive."""

    def best(name):
        parts = sorted(map(best, operands[name]), key=lambda part: -part[0])
        peak = max([len(parts) + 1, *(held + part[0] for held, part in enumerate(parts))])
        return peak, [op for _, ops in parts for op in ops] + [name]

    return best(root)[1]
