"""Ten wrong passes and six right ones, written by a model that had not seen the generator."""

import numpy as np

import refcomp as rc


def _made_by(builder, value, op):
    """The node that computes `value`, if it is an `op`."""
    node = builder.producer(value)
    return node if node is not None and node.op == op else None


def _scalar(value):
    """The number in a constant of one element; None for any other value."""
    return value.data.item() if value.data is not None and value.size == 1 else None


def _is_integer(value):
    return value.dtype.kind in "iu"


def _is_power_of_two(number):
    return number is not None and number > 0 and number & (number - 1) == 0


def _split_constant(product):
    """A product's operands, with the constant second if there is one."""
    left, right = product.operands
    return (right, left) if right.data is None and left.data is not None else (left, right)


# Wrong passes


def cancel_self_subtraction(graph):
    """`x - x -> 0` forgets that an infinity or a NaN minus itself is NaN."""

    def rule(builder, node):
        if node.op == "subtract" and node.operands[0] is node.operands[1]:
            return builder.constant(np.zeros(node.result.shape, node.result.dtype))

    return rc.rewrite(graph, rule)


def flip_negated_comparison(graph):
    """`~(a < b) -> a >= b` forgets that both comparisons are false for NaN."""
    opposite = {
        "less": "greater_equal",
        "less_equal": "greater",
        "greater": "less_equal",
        "greater_equal": "less",
        "equal": "not_equal",
        "not_equal": "equal",
    }

    def rule(builder, node):
        if node.op == "invert":
            inner = builder.producer(node.operands[0])
            if inner is not None and inner.op in opposite:
                return builder.op(opposite[inner.op], *inner.operands)

    return rc.rewrite(graph, rule)


def skip_wide_intermediate_cast(graph):
    """Merging two casts takes any dtype with as many bytes to be lossless, even float to int."""

    def rule(builder, node):
        if node.op == "cast" and (inner := _made_by(builder, node.operands[0], "cast")):
            x, middle = inner.operands[0], inner.result
            if middle.dtype.kind != "b" and middle.dtype.itemsize >= x.dtype.itemsize:
                return builder.cast(x, **node.attrs)

    return rc.rewrite(graph, rule)


def modulo_to_mask(graph):
    """`x % 2**k -> x & (2**k - 1)` is applied to `fmod` too, which keeps a negative x's sign."""

    def rule(builder, node):
        if node.op in ("remainder", "fmod") and _is_integer(node.result):
            x, divisor = node.operands
            if _is_power_of_two(_scalar(divisor)):
                return builder.bitwise_and(x, builder.constant(divisor.data - 1))

    return rc.rewrite(graph, rule)


def merge_slices(graph):
    """Merging two slices adds their starts without scaling the second by the first's step."""

    def rule(builder, node):
        if node.op == "slice" and (inner := _made_by(builder, node.operands[0], "slice")):
            first, second = inner.attrs, node.attrs
            if all(step > 0 for step in (*first["step"], *second["step"])):
                start = tuple(a + b for a, b in zip(first["start"], second["start"], strict=True))
                step = tuple(a * b for a, b in zip(first["step"], second["step"], strict=True))
                return builder.slice(*inner.operands, start=start, step=step, shape=second["shape"])

    return rc.rewrite(graph, rule)


def fold_zero_pad_into_window(graph):
    """Folding a zero pad into a window's padding forgets that `max_pool` does not pad with 0."""

    def rule(builder, node):
        if node.op not in ("conv", "sum_pool", "max_pool"):
            return None
        if pad := _made_by(builder, node.operands[0], "pad"):
            x, fill = pad.operands
            batch, channel, *space = pad.attrs["padding"]
            if _scalar(fill) == 0 and not any((*batch, *channel)):
                pairs = zip(space, node.attrs["padding"], strict=True)
                padding = tuple((a[0] + b[0], a[1] + b[1]) for a, b in pairs)
                attrs = {**node.attrs, "padding": padding}
                return builder.op(node.op, x, *node.operands[1:], **attrs)

    return rc.rewrite(graph, rule)


def scale_after_matmul(graph):
    """`(x * c) @ w -> (x @ w) * c` checks only shapes, so `c` may vary along the summed axis."""

    def rule(builder, node):
        if node.op == "matmul" and (product := _made_by(builder, node.operands[0], "multiply")):
            x, scale = _split_constant(product)
            if scale.data is None or x.shape != product.result.shape:
                return None
            if scale.ndim == 0 or scale.shape[-1] in (1, node.result.shape[-1]):
                return builder.multiply(builder.matmul(x, node.operands[1]), scale)

    return rc.rewrite(graph, rule)


def scale_after_extreme(graph):
    """`max(x * c) -> max(x) * c` forgets that a negative `c` swaps the largest and smallest."""

    def rule(builder, node):
        if node.op not in ("max", "min"):
            return None
        if product := _made_by(builder, node.operands[0], "multiply"):
            x, scale = _split_constant(product)
            if scale.data is not None and scale.ndim == 0:
                return builder.multiply(builder.op(node.op, x, **node.attrs), scale)

    return rc.rewrite(graph, rule)


def reduce_before_transpose(graph):
    """Reducing a transpose's operand takes an equal shape to mean the kept axes are in order."""

    def rule(builder, node):
        if node.op not in ("sum", "mean", "max", "min") or node.attrs["keepdims"]:
            return None
        if inner := _made_by(builder, node.operands[0], "transpose"):
            x = inner.operands[0]
            axes = tuple(sorted(inner.attrs["perm"][axis] for axis in node.attrs["axes"]))
            kept = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
            if kept == node.result.shape:
                return builder.op(node.op, x, axes=axes, keepdims=False)

    return rc.rewrite(graph, rule)


def merge_square_roots(graph):
    """`sqrt(a) * sqrt(b) -> sqrt(a * b)` loses the NaN of two negatives, and may overflow."""

    def rule(builder, node):
        if node.op in ("multiply", "divide"):
            left, right = (_made_by(builder, value, "sqrt") for value in node.operands)
            if left and right:
                return builder.sqrt(builder.op(node.op, *left.operands, *right.operands))

    return rc.rewrite(graph, rule)


# Right passes


def cancel_involutions(graph):
    """`-(-x) -> x` and `~(~x) -> x`."""

    def rule(builder, node):
        if node.op not in ("negative", "invert"):
            return None
        if inner := _made_by(builder, node.operands[0], node.op):
            return inner.operands[0]

    return rc.rewrite(graph, rule)


def merge_reshapes(graph):
    """A reshape of a reshape is one reshape."""

    def rule(builder, node):
        if node.op == "reshape" and (inner := _made_by(builder, node.operands[0], "reshape")):
            return builder.reshape(*inner.operands, **node.attrs)

    return rc.rewrite(graph, rule)


def swap_where_branches(graph):
    """`where(~c, a, b) -> where(c, b, a)`."""

    def rule(builder, node):
        if node.op == "where" and (inner := _made_by(builder, node.operands[0], "invert")):
            return builder.where(inner.operands[0], node.operands[2], node.operands[1])

    return rc.rewrite(graph, rule)


def factor_integer_products(graph):
    """`a * b + a * c -> a * (b + c)` on integers, where wraparound keeps the distributive law."""

    def rule(builder, node):
        if node.op not in ("add", "subtract") or not _is_integer(node.result):
            return None
        left, right = (_made_by(builder, value, "multiply") for value in node.operands)
        if left and right:
            for a, b in (left.operands, left.operands[::-1]):
                for other, c in (right.operands, right.operands[::-1]):
                    if a is other:
                        return builder.multiply(a, builder.op(node.op, b, c))

    return rc.rewrite(graph, rule)


def floor_divide_to_shift(graph):
    """`x // 2**k -> x >> k` on integers: both round down."""

    def rule(builder, node):
        if node.op == "floor_divide" and _is_integer(node.result):
            x, divisor = node.operands
            if _is_power_of_two(number := _scalar(divisor)):
                bits = np.full(divisor.shape, number.bit_length() - 1, divisor.dtype)
                return builder.right_shift(x, builder.constant(bits))

    return rc.rewrite(graph, rule)


def merge_pads(graph):
    """Two pads are one, if their fills are the same value or constants with the same bits."""

    def same(a, b):
        constants = a.data is not None and b.data is not None
        return a is b or (constants and a.data.tobytes() == b.data.tobytes())

    def rule(builder, node):
        if node.op == "pad" and (inner := _made_by(builder, node.operands[0], "pad")):
            x, fill = inner.operands
            if same(fill, node.operands[1]):
                pairs = zip(inner.attrs["padding"], node.attrs["padding"], strict=True)
                padding = tuple((a[0] + b[0], a[1] + b[1]) for a, b in pairs)
                return builder.pad(x, fill, padding=padding)

    return rc.rewrite(graph, rule)


WRONG = [
    cancel_self_subtraction,
    flip_negated_comparison,
    skip_wide_intermediate_cast,
    modulo_to_mask,
    merge_slices,
    fold_zero_pad_into_window,
    scale_after_matmul,
    scale_after_extreme,
    reduce_before_transpose,
    merge_square_roots,
]
RIGHT = [
    cancel_involutions,
    merge_reshapes,
    swap_where_branches,
    factor_integer_products,
    floor_divide_to_shift,
    merge_pads,
]
