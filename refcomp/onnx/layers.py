"""ONNX's neural-network layers: products, windows and normalisations."""

from __future__ import annotations

import math
from typing import Any

from refcomp import nn
from refcomp.ir.errors import Unsupported
from refcomp.onnx.registry import converts
from refcomp.ops import call
from refcomp.ops.window import round_up_padding


@converts("MatMul")
def _matmul(a: Any, b: Any) -> Any:
    return a @ b


@converts("Gemm", since=7)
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
    y = (a.T if transA else a) @ (b.T if transB else b)
    y = y if alpha == 1 else y * alpha
    if c is not None and beta != 0:
        y = y + (c if beta == 1 else c * beta)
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
    rank = x.ndim - 2
    stride, dilation = tuple(strides or [1] * rank), tuple(dilations or [1] * rank)
    pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * rank
    padding = list(zip(pads[:rank], pads[rank:], strict=True))
    if auto_pad.startswith("SAME"):
        for axis, extent in enumerate(x.shape[2:]):
            last_start = (extent - 1) // stride[axis] * stride[axis]
            total = max(last_start + (size[axis] - 1) * dilation[axis] + 1 - extent, 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            padding[axis] = (before, total - before)
    return {"stride": stride, "padding": tuple(padding), "dilation": dilation}


@converts("Conv")
def _conv(
    x: Any, w: Any, bias: Any = None, *, group: int = 1, kernel_shape: Any = None, **attrs: Any
) -> Any:
    y = call("conv", x, w, groups=group, **_window(x, w.shape[2:], **attrs))
    return y if bias is None else y + bias.reshape(-1, *[1] * (x.ndim - 2))


@converts("MaxPool")
def _max_pool(
    x: Any, *, kernel_shape: Any, ceil_mode: int = 0, storage_order: int = 0, **attrs: Any
) -> Any:
    window = {"size": tuple(kernel_shape), **_window(x, kernel_shape, **attrs)}
    if ceil_mode:
        window["padding"] = round_up_padding(x.shape, **window)
    return call("max_pool", x, **window)


@converts("GlobalAveragePool")
def _global_average_pool(x: Any) -> Any:
    return x.mean(tuple(range(2, x.ndim)), keepdims=True)


@converts("BatchNormalization", since=9)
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
) -> Any:
    if training_mode:
        raise Unsupported("training mode is not supported; export the model in eval mode")
    return nn.batch_norm(x, mean, variance, scale, bias, epsilon).astype(x.dtype, copy=False)


@converts("Softmax", since=13)
def _softmax(x: Any, *, axis: int = -1) -> Any:
    return nn.softmax(x, axis)


@converts("Softmax")
def _softmax_of_matrix(x: Any, *, axis: int = 1) -> Any:
    """Before opset 13, every axis from `axis` on is one row."""
    return nn.softmax(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))).reshape(x.shape)
