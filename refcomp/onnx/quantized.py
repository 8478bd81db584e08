"""ONNX's quantised operators. An integer `q` stands for the number `(q - zero) * scale`.

Each is that formula, traced. Large weights are not converted here: they stay narrow in memory, and
kernels unpack them as they read them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from refcomp.ir.errors import Unsupported
from refcomp.ir.integers import ceil_div
from refcomp.ir.types import DType
from refcomp.onnx.layers import convolution
from refcomp.onnx.registry import converts
from refcomp.onnx.tensors import dtype_of
from refcomp.tracing.recording import current
from refcomp.tracing.tracer import Tracer


def _centred(q: Any, zero: Any, dtype: Any) -> Any:
    """`q - zero`, in a dtype that holds it."""
    wide = q.astype(dtype, copy=False)
    known = zero.value.data if isinstance(zero, Tracer) else zero
    if zero is None or (known is not None and not known.any()):
        return wide
    return wide - zero.astype(dtype, copy=False)


def _dequantized(q: Any, scale: Any, zero: Any) -> Any:
    return _centred(q, zero, np.float32) * scale.astype(np.float32, copy=False)


def _saturated(steps: Any, zero: Any, dtype: DType) -> Any:
    """The integer nearest to `steps`, ties to even, moved by the zero point and clipped."""
    rounded = np.rint(steps.astype(np.float32, copy=False))
    moved = rounded if zero is None else rounded + zero.astype(np.float32)
    limits = np.iinfo(dtype)
    return np.minimum(np.maximum(moved, limits.min), limits.max).astype(dtype)


def _along(parameter: Any, axis: int, x: Any) -> Any:
    """A scale or zero point that is one number, or one for each position along an axis of `x`."""
    if parameter is None or parameter.size == 1:
        return None if parameter is None else parameter.reshape(())
    axis = normalize_axis_index(axis, x.ndim)
    if parameter.shape != (x.shape[axis],):
        raise ValueError(f"{parameter.shape} scales do not fit axis {axis} of {x.shape}")
    return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis))


def _in_blocks(
    formula: Callable[..., Any], x: Any, scale: Any, zero: Any, axis: int, size: int
) -> Any:
    """Apply a formula whose parameters hold for `size` neighbours along an axis.

    With blocks of 32 along axis 0, an `x` of shape (64, 5) is seen as (2, 32, 5), and its scales of
    shape (2, 5) as (2, 1, 5). If the last block is partial, the scales are repeated instead.
    """
    if not size or scale.size == 1:
        return formula(x, _along(scale, axis, x), _along(zero, axis, x))
    axis = normalize_axis_index(axis, x.ndim)
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    count, size = ceil_div(extent, size), min(size, extent)
    blocked = (*before, count, size, *after)

    def spread(parameter: Any) -> Any:
        if parameter.shape != (*before, count, *after):
            raise ValueError(
                f"{parameter.shape} scales do not fit {count} blocks along axis {axis} of {x.shape}"
            )
        parameter = np.expand_dims(parameter, axis + 1)
        if count * size == extent:
            return parameter
        repeated = np.broadcast_to(parameter, blocked).reshape(*before, count * size, *after)
        return repeated[(slice(None),) * axis + (slice(extent),)]

    parameters = spread(scale), None if zero is None else spread(zero)
    return formula(x.reshape(blocked) if count * size == extent else x, *parameters).reshape(
        x.shape
    )


@converts("DequantizeLinear", since=10)
def _dequantize_linear(
    q: Any,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    return _in_blocks(_dequantized, q, scale, zero, axis, block_size).astype(dtype, copy=False)


@converts("QuantizeLinear", since=10)
def _quantize_linear(
    x: Any,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Any:
    """`saturate` concerns only 8-bit floats."""
    implied = np.dtype(np.uint8) if zero is None else zero.dtype
    dtype = dtype_of(output_dtype) if output_dtype else implied
    divided_in = dtype_of(precision) if precision else scale.dtype

    def quantized(x: Any, scale: Any, zero: Any) -> Any:
        steps = x.astype(divided_in, copy=False) / scale.astype(divided_in, copy=False)
        return _saturated(steps, zero, dtype)

    return _in_blocks(quantized, x, scale, zero, axis, block_size)


def _per_row(parameter: Any) -> Any:
    """A vector of parameters for a matmul's left operand has one for each row."""
    if parameter is None or parameter.ndim != 1:
        return parameter
    return parameter.reshape(() if parameter.size == 1 else (-1, 1))


@converts("MatMulInteger", since=10)
def _matmul_integer(a: Any, b: Any, a_zero: Any = None, b_zero: Any = None) -> Any:
    return _centred(a, _per_row(a_zero), np.int32) @ _centred(b, b_zero, np.int32)


@converts("ConvInteger", since=10)
def _conv_integer(x: Any, w: Any, x_zero: Any = None, w_zero: Any = None, **attrs: Any) -> Any:
    """The zero point is subtracted first, so that the padding stands for the number 0."""
    image = _centred(x, _along(x_zero, 1, x), np.int32)
    return convolution(image, _centred(w, _along(w_zero, 0, w), np.int32), **attrs)


def _requantized(total: Any, a_scale: Any, b_scale: Any, scale: Any, zero: Any) -> Any:
    """A sum of products counts steps of `a_scale * b_scale`. The result counts those of `scale`."""
    a_scale, b_scale, scale = (x.astype(np.float32, copy=False) for x in (a_scale, b_scale, scale))
    return _saturated(total.astype(np.float32) * (a_scale * b_scale / scale), zero, zero.dtype)


@converts("QLinearMatMul", since=10)
def _qlinear_matmul(
    a: Any, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any, scale: Any, zero: Any
) -> Any:
    total = _matmul_integer(a, b, a_zero, b_zero)
    return _requantized(total, _per_row(a_scale), b_scale, _per_row(scale), _per_row(zero))


@converts("QLinearConv", since=10)
def _qlinear_conv(
    x: Any,
    x_scale: Any,
    x_zero: Any,
    w: Any,
    w_scale: Any,
    w_zero: Any,
    scale: Any,
    zero: Any,
    bias: Any = None,
    **attrs: Any,
) -> Any:
    total = _conv_integer(x, w, x_zero, w_zero, **attrs)
    per_filter = functools.partial(_along, axis=1, x=total)
    total = total if bias is None else total + per_filter(bias)
    return _requantized(total, *map(per_filter, (x_scale, w_scale, scale, zero)))


def _unpacked(packed: Any, bits: int) -> Any:
    """Each row of bytes holds several rows of numbers, the first in the low bits.

    >>> _unpacked(np.array([[0x21, 0xF0]], np.uint8), bits=4).tolist()
    [[1, 0], [2, 15]]
    """
    if bits == 8:
        return packed
    rows, columns = packed.shape
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields = (packed.reshape(rows, 1, columns) >> shifts) & ((1 << bits) - 1)
    return fields.reshape(rows * len(shifts), columns)


def _by_column(x: Any, columns: int, arranged: Callable[[Any], Any] = lambda x: x) -> Any:
    """MatMulNBits stores each column's data together, and a matmul wants each row's.

    A constant is rearranged now, so that the graph does not hold it twice.
    """
    if x.value.data is None:
        return arranged(x.reshape(columns, -1).T)
    data, recording = arranged(x.value.data.reshape(columns, -1).T), current()
    return Tracer(recording, recording.builder.constant(data, x.value.name))


@converts("com.microsoft.MatMulNBits", since=0)
def _matmul_n_bits(
    a: Any,
    packed: Any,
    scales: Any,
    zeros: Any = None,
    g_idx: Any = None,
    bias: Any = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Any:
    """`a @ weights`, where each column of weights has a scale for each block of its K rows.

    `accuracy_level` allows a runtime to round `a` further. Here it never is.
    """
    if bits not in (2, 4, 8) or g_idx is not None or weight_prepacked:
        raise Unsupported(
            "only weights of 2, 4 or 8 bits are supported, without g_idx or weight_prepacked. "
            "Quantise the model again with ONNX Runtime's defaults."
        )
    blocks = ceil_div(K, block_size)
    if packed.dtype != np.uint8 or packed.size * 8 != N * blocks * block_size * bits:
        raise ValueError(f"{packed.value.type} does not hold {K} by {N} weights of {bits} bits")
    if zeros is None:
        zero = np.array(1 << (bits - 1), np.uint8)
    elif zeros.dtype == np.uint8:
        zero = _by_column(zeros, N, lambda z: _unpacked(z, bits)[:blocks].reshape(blocks, 1, N))
    else:
        zero = _by_column(zeros, N, lambda z: z.reshape(blocks, 1, N))
    scale = _by_column(scales, N, lambda s: s.reshape(blocks, 1, N))
    numbers = _unpacked(_by_column(packed, N), bits).reshape(blocks, block_size, N)
    weights = _dequantized(numbers, scale, zero).reshape(blocks * block_size, N)
    y = a.astype(np.float32, copy=False) @ (weights if len(weights) == K else weights[:K])
    y = y if bias is None else y + bias.astype(np.float32, copy=False)
    return y.astype(a.dtype, copy=False)
