"""Lab 7: lowering to loops. The task is in README.md."""

from dataclasses import replace

from refcomp.loops.index import Index
from refcomp.loops.stage import Apply, Load, Loop, Reduction, Stage


def lower_negative(a, out):
    """An example: out = -a."""
    loops = tuple(Loop(f"i{axis}", extent) for axis, extent in enumerate(out.type.shape))
    index = tuple(loop.var for loop in loops)
    body = (Load("a_v", a, index), Apply("minus", "negative", ("a_v",), out.type.dtype))
    return Stage(out, loops, index, body, "minus")


def lower_binary(op, a, b, out):
    """out = op(a, b), where `op` is a name such as "add"."""
    loops = tuple(Loop(f"i{axis}", extent) for axis, extent in enumerate(out.type.shape))
    index = tuple(loop.var for loop in loops)

    def load(name, buffer):
        shape = buffer.type.shape
        aligned = zip(shape, index[len(index) - len(shape) :], strict=True)
        return Load(name, buffer, tuple(Index() if size == 1 else i for size, i in aligned))

    body = (load("a_v", a), load("b_v", b), Apply("both", op, ("a_v", "b_v"), out.type.dtype))
    return Stage(out, loops, index, body, "both")


def lower_sum(a, axes, out):
    """out = a.sum(axes)."""
    loops = tuple(Loop(f"i{n}", extent, reduces=n in axes) for n, extent in enumerate(a.type.shape))
    index = tuple(loop.var for loop in loops if not loop.reduces)
    body = (Load("a_v", a, tuple(loop.var for loop in loops)),)
    reduction = Reduction("add", ("a_v",), "total", out.type.dtype)
    return Stage(out, loops, index, body, "total", reduction)


def lower_matmul(a, b, out):
    """out = a @ b."""
    (rows, depth), columns = a.type.shape, b.type.shape[1]
    i, j, k = Loop("i", rows), Loop("j", columns), Loop("k", depth, reduces=True)
    body = (Load("a_v", a, (i.var, k.var)), Load("b_v", b, (k.var, j.var)))
    reduction = Reduction("multiply_add", ("a_v", "b_v"), "total", out.type.dtype)
    return Stage(out, (i, j, k), (i.var, j.var), body, "total", reduction)


def lower_causal(a, b, out):
    """out = np.tril(a) @ b, without reading above the diagonal of `a`."""
    stage = lower_matmul(a, b, out)
    i, _, k = stage.loops
    return replace(stage, guards=(i.var - k.var,))
