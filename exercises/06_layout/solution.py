"""Lab 6: layout propagation. The task is in README.md."""


def strides(shape, order):
    """A tuple with each axis's stride, in elements."""
    result, stride = [0] * len(shape), 1
    for axis in reversed(order):
        result[axis] = stride
        stride *= shape[axis]
    return tuple(result)


def propagate(graph):
    """A dict from each input and each node's result to its order."""
    orders = {value: graph.order(value) for value in graph.inputs}
    for node in graph.nodes:
        leader = min(node.operands, key=lambda value: value.shape.count(1))
        sources = list(range(leader.ndim))  # for each axis of the result, the operand's axis
        if node.op == "transpose":
            sources = node.attrs["perm"]
        elif node.op == "sum":
            sources = [axis for axis in sources if axis not in node.attrs["axes"]]
        orders[node.result] = tuple(sources.index(a) for a in orders[leader] if a in sources)
    return orders


def choose_inputs(graph, wanted):
    """A dict from each input to the order that makes the output come out in the order `wanted`."""
    orders = {graph.outputs[0]: wanted}
    for node in reversed(graph.nodes):
        order = orders[node.result]
        if node.op == "transpose":
            order = tuple(node.attrs["perm"][axis] for axis in order)
        orders.update(dict.fromkeys(node.operands, order))
    return {value: orders[value] for value in graph.inputs}
