"""Lab 13: footprints and the roofline. The task is in README.md."""

from refcomp.ir import lookup


def footprint(node):
    """(operations, bytes) for one op."""
    operations = {
        "elementwise": node.result.size,
        "reduce": node.operands[0].size,
        "view": 0,
    }.get(lookup(node.op).family)
    if operations is None:
        operations = 2 * node.result.size * node.operands[0].shape[-1]
    return operations, sum(value.type.nbytes for value in {*node.operands, node.result})


def kernel_footprint(kernel):
    """(operations, bytes) for a fused kernel."""
    body = kernel.attrs["body"]
    moved = (*body.inputs, *body.constants, *body.outputs)
    return sum(footprint(node)[0] for node in body.nodes), sum(v.type.nbytes for v in moved)


def roofline(operations, nbytes, peak, bandwidth):
    """(seconds, "compute" or "memory")."""
    computing, moving = operations / peak, nbytes / bandwidth
    return max(computing, moving), "compute" if computing >= moving else "memory"


def fewest_misses(trace, capacity):
    """The misses of a cache that always evicts the best line."""
    cache, misses = set(), 0
    for now, line in enumerate(trace):
        if line not in cache:
            misses += 1
            if len(cache) == capacity:
                future = [*trace[now:], *cache]
                cache.remove(max(cache, key=future.index))
            cache.add(line)
    return misses
