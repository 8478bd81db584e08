"""ONNX's neural-network layers: products, windows and normalisations."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from refcomp import nn
from refcomp.ir.errors import Unsupported
from refcomp.ir.sizes import holds_size
from refcomp.onnx.folding import positions, require_fixed, reserve_table, static
from refcomp.onnx.narrow import rounds_once, widened
from refcomp.onnx.registry import converts
from refcomp.onnx.tensors import dtype_of
from refcomp.ops import call
from refcomp.ops.window import average_pool, round_up_padding, taps
from refcomp.tracing.tracer import broadcast, lift, reshape


@converts("MatMul")
def _matmul(a: Any, b: Any) -> Any:
    return a @ b


@converts("Einsum", since=12)
@rounds_once
def _einsum(*operands: Any, equation: str) -> Any:
    return np.einsum(equation, *operands)


@converts("Gemm")
def _gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    y = widened(a.mT if transA and a.ndim > 1 else a) @ widened(b.T if transB else b)
    y = y if alpha == 1 else y * alpha
    if c is not None and beta != 0:
        y = y + (widened(c) if beta == 1 else widened(c) * beta)
    return y.astype(a.dtype, copy=False)


def _window(
    x: Any,
    size: Any,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> dict[str, Any]:
    """The attributes that convolution and pooling share, as refcomp spells them."""
    if auto_pad not in ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Unsupported(f"auto_pad={auto_pad!r} is not supported")
    rank = x.ndim - 2
    stride, dilation = tuple(strides or [1] * rank), tuple(dilations or [1] * rank)
    pads = pads if pads and auto_pad in ("NOTSET", "") else [0] * 2 * rank
    padding = list(zip(pads[:rank], pads[rank:], strict=True))
    if auto_pad.startswith("SAME"):
        for axis, extent in enumerate(x.shape[2:]):
            last_start = (extent - 1) // stride[axis] * stride[axis]
            total = max(last_start + (size[axis] - 1) * dilation[axis] + 1 - extent, 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            padding[axis] = (before, total - before)
    return {"stride": stride, "padding": tuple(padding), "dilation": dilation}


@converts("Conv")
@rounds_once
def convolution(
    x: Any, w: Any, bias: Any = None, *, group: int = 1, kernel_shape: Any = None, **attrs: Any
) -> Any:
    y = call("conv", x, w, groups=group, **_window(x, w.shape[2:], **attrs))
    return y if bias is None else y + bias.reshape(-1, *[1] * (x.ndim - 2))


def _adds_a_window(x: Any, window: dict[str, Any], ceil_mode: int, attrs: dict[str, Any]) -> bool:
    """Whether ceil mode adds a last window that reaches beyond the padding."""
    if not ceil_mode:
        return False
    pairs = zip(round_up_padding(x.shape, **window), window["padding"], strict=True)
    adds = any(full[1] > given[1] for full, given in pairs)
    if adds and attrs.get("auto_pad") == "VALID":
        raise Unsupported(
            'ceil_mode with auto_pad="VALID" has no agreed meaning: ONNX Runtime adds a window, '
            "and the specification does not. Give pads instead."
        )
    return adds


def _padded_size(x: Any, padding: Any) -> int:
    return math.prod(n + sum(pair) for n, pair in zip(x.shape[2:], padding, strict=True))


@converts("MaxPool")
def _max_pool(
    x: Any, *, kernel_shape: Any, ceil_mode: int = 0, storage_order: int = 0, **attrs: Any
) -> Iterator[Any]:
    window = {"size": tuple(kernel_shape), **_window(x, kernel_shape, **attrs)}
    if ceil_mode:
        _adds_a_window(x, window, ceil_mode, attrs)  # for its refusal
        window["padding"] = round_up_padding(x.shape, **window)
    largest = call("max_pool", x, **window)
    yield largest
    yield _winners(x, window, storage_order).reshape(largest.shape)


def _winners(x: Any, window: dict[str, Any], column_major: int) -> Any:
    """Where in `x` each window's maximum lies: gather the windows, and take the argmax of each."""
    require_fixed(x.shape[2:], "to give indices, the pooled axes")
    space, pixels, cells = x.shape[2:], math.prod(x.shape[2:]), math.prod(window["size"])
    reserve_table(_padded_size(x, window["padding"]) * cells)
    image = positions(pixels).reshape(1, 1, *space)
    table = np.stack([seen.ravel() for _, seen in taps(image, -1, **window)], axis=1)
    # A cell in the padding must not win, so it repeats the window's first real cell.
    first = np.take_along_axis(table, (table >= 0).argmax(1, keepdims=True), 1)
    table = np.where(table >= 0, table, first)
    planes = x.reshape(math.prod(x.shape[:2]), pixels)
    cell = np.take(planes, table, 1).argmax(2)
    if column_major:
        table = positions(pixels).reshape(space[::-1]).T.ravel()[table]
    found = call("take", table.ravel(), cell + positions(len(table)) * cells, axis=0)
    return found + positions(planes.shape[0])[:, None] * pixels


@converts("AveragePool")
@rounds_once
def _average_pool(
    x: Any, *, kernel_shape: Any, ceil_mode: int = 0, count_include_pad: int = 0, **attrs: Any
) -> Any:
    window = {"size": tuple(kernel_shape), **_window(x, kernel_shape, **attrs)}
    overhangs = _adds_a_window(x, window, ceil_mode, attrs)
    if overhangs and count_include_pad and max(window["dilation"]) > 1:
        raise Unsupported(
            "ceil_mode with count_include_pad and dilations has no agreed meaning: ONNX's tests "
            "count the cells beyond the padding, and ONNX Runtime does not"
        )
    if holds_size(x.shape[2:]) and not overhangs:
        if count_include_pad or not any(map(any, window["padding"])):
            return call("sum_pool", x, **window) / math.prod(kernel_shape)
        cells = broadcast(lift(x.dtype.type(1)), (1, 1, *x.shape[2:]))
        return call("sum_pool", x, **window) / call("sum_pool", cells, **window)
    require_fixed(x.shape[2:], "with ceil_mode, the pooled axes")
    # The divisors are worked out now: at most one for each position in the padded image.
    reserve_table(_padded_size(x, round_up_padding(x.shape, **window)))
    return average_pool(x, bool(ceil_mode), bool(count_include_pad), **window)


@converts("LpPool", since=2)
@rounds_once
def _lp_pool(x: Any, *, kernel_shape: Any, ceil_mode: int = 0, p: int = 2, **attrs: Any) -> Any:
    window = {"size": tuple(kernel_shape), **_window(x, kernel_shape, **attrs)}
    if _adds_a_window(x, window, ceil_mode, attrs):
        window["padding"] = round_up_padding(x.shape, **window)
    return call("sum_pool", abs(x) ** p, **window) ** (1 / p)


def _norm(x: Any, p: float, axes: int | tuple[int, ...]) -> Any:
    return (abs(x) ** p).sum(axes, keepdims=True) ** (1 / p)


@converts("GlobalLpPool")
@rounds_once
def _global_lp_pool(x: Any, *, p: float = 2) -> Any:
    return _norm(x, p, tuple(range(2, x.ndim)))


@converts("LpNormalization")
@rounds_once
def _lp_normalization(x: Any, *, axis: int = -1, p: int = 2) -> Any:
    norm = _norm(x, p, axis)
    return np.where(norm == 0, 0, x / norm)


@converts("GlobalAveragePool")
def _global_average_pool(x: Any) -> Any:
    return x.mean(tuple(range(2, x.ndim)), keepdims=True)


@converts("GlobalMaxPool")
def _global_max_pool(x: Any) -> Any:
    return x.max(tuple(range(2, x.ndim)), keepdims=True)


@converts("Dropout", since=7)
def _dropout_with_float_mask(x: Any, *, ratio: float = 0.5) -> Iterator[Any]:
    yield x
    yield np.ones_like(x)


@converts("Dropout", since=10)
def _dropout(x: Any, ratio: Any = None, training: Any = None, *, seed: int = 0) -> Iterator[Any]:
    training = training is not None and static(training, "training mode")
    if training and (ratio is None or static(ratio, "ratio")):
        raise Unsupported("training mode is not supported; export the model in eval mode")
    yield x
    yield np.ones_like(x, bool)


@converts("BatchNormalization", since=7)
def _batch_norm(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> Iterator[Any]:
    """Training mode uses the batch's own statistics, and moves the stored ones towards them."""
    channels = widened(x[:, None] if x.ndim == 1 else x)
    if not spatial:  # each position is a channel of its own
        channels = channels.reshape(x.shape[0], math.prod(x.shape[1:]))
        scale, bias, mean, variance = (p.ravel() for p in (scale, bias, mean, variance))
    used = widened(mean), widened(variance)
    if training_mode:
        axes = (0, *range(2, channels.ndim))
        used = channels.mean(axes), channels.var(axes)
    y = nn.batch_norm(channels, *used, widened(scale), widened(bias), epsilon)
    yield reshape(y, x.shape).astype(x.dtype, copy=False)
    if training_mode:
        for old, new in zip((mean, variance), used, strict=True):
            yield (widened(old) * momentum + new * (1 - momentum)).astype(old.dtype, copy=False)


def _from_axis(x: Any, axis: int) -> tuple[int, ...]:
    return tuple(range(np.lib.array_utils.normalize_axis_index(axis, x.ndim), x.ndim))


def _stashed(x: Any, stash_type: int) -> Any:
    """`stash_type` asks for a precision to compute in. More than that does no harm."""
    return x.astype(np.float64, copy=False) if dtype_of(stash_type) == np.float64 else widened(x)


@converts("LayerNormalization")  # ONNX Runtime's tools write it into older opsets too
def _layer_norm(
    x: Any,
    scale: Any,
    bias: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Iterator[Any]:
    axes, wide = _from_axis(x, axis), _stashed(x, stash_type)
    y = call("layer_norm", wide, axes=axes, eps=epsilon) * widened(scale)
    yield (y if bias is None else y + widened(bias)).astype(x.dtype, copy=False)
    yield wide.mean(axes, keepdims=True).astype(dtype_of(stash_type))
    yield (1 / np.sqrt(wide.var(axes, keepdims=True) + epsilon)).astype(dtype_of(stash_type))


@converts("RMSNormalization", since=23)
def _rms_norm(
    x: Any, scale: Any, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    x = _stashed(x, stash_type)
    y = x / np.sqrt((x * x).mean(_from_axis(x, axis), keepdims=True) + epsilon)
    return (y * widened(scale)).astype(scale.dtype, copy=False)


def _per_channel(y: Any, scale: Any, bias: Any) -> Any:
    shape = (y.shape[1],) + (1,) * (y.ndim - 2)
    return y.astype(scale.dtype, copy=False) * scale.reshape(shape) + bias.reshape(shape)


def _normalised_groups(x: Any, groups: int, epsilon: float) -> Any:
    if x.shape[1] % groups:
        raise ValueError(f"{x.shape[1]} channels do not divide into {groups} groups")
    rows = x.reshape(x.shape[0], groups, math.prod(x.shape[1:]) // groups)
    return nn.layer_norm(rows, eps=epsilon)


@converts("InstanceNormalization")
@rounds_once
def _instance_norm(x: Any, scale: Any, bias: Any, *, epsilon: float = 1e-5) -> Any:
    return _per_channel(nn.layer_norm(x, x.shape[2:], eps=epsilon), scale, bias)


@converts("GroupNormalization", since=18)
@rounds_once
def _group_norm_scaling_groups(
    x: Any, scale: Any, bias: Any, *, num_groups: int, epsilon: float = 1e-5
) -> Any:
    return _per_channel(_normalised_groups(x, num_groups, epsilon), scale, bias).reshape(x.shape)


@converts("GroupNormalization", since=21)
@rounds_once
def _group_norm(
    x: Any, scale: Any, bias: Any, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    y = _normalised_groups(_stashed(x, stash_type), num_groups, epsilon)
    return _per_channel(y.reshape(x.shape), scale, bias)


@converts("LRN")
@rounds_once
def _lrn(x: Any, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Any:
    """The sum over neighbouring channels is a pool, once channels are a spatial axis."""
    squares = (x * x).reshape(x.shape[0], 1, x.shape[1], math.prod(x.shape[2:]))
    padding = (((size - 1) // 2, size // 2), (0, 0))
    near = call(
        "sum_pool", squares, size=(size, 1), stride=(1, 1), padding=padding, dilation=(1, 1)
    )
    return x / (bias + alpha / size * near.reshape(x.shape)) ** beta


def _hardmax(x: Any, axis: int = -1) -> Any:
    """1 at the first of the largest elements along an axis, and 0 elsewhere."""
    places = positions(x.shape[axis]).reshape(-1, *[1] * (len(_from_axis(x, axis)) - 1))
    return (x.argmax(axis, keepdims=True) == places).astype(x.dtype) if 0 not in x.shape else x


def _define_softmax(operator: str, function: Any) -> None:
    @converts(operator, since=13)
    def along_axis(x: Any, *, axis: int = -1) -> Any:
        return function(x, axis)

    @converts(operator)
    def of_matrix(x: Any, *, axis: int = 1) -> Any:
        """Before opset 13, every axis from `axis` on is one row."""
        rows = x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))
        return function(rows).reshape(x.shape)


_define_softmax("Softmax", nn.softmax)
_define_softmax("LogSoftmax", nn.log_softmax)
_define_softmax("Hardmax", _hardmax)
