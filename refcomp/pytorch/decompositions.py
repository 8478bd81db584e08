"""PyTorch's fused ops that its exporter cannot translate, or translates to another meaning."""

from __future__ import annotations

import copy
from typing import Any

from refcomp.ir.errors import Unsupported
from refcomp.pytorch.exporting import ADVICE
from refcomp.pytorch.tensors import Tensor, torch

functional = torch.nn.functional
PADDING_MASK = 1  # the type of a mask that has one row for each sequence of the batch


def decomposed(module: Any) -> Any:
    """A copy of an FX graph in which each fused op calls its formula."""
    graph = copy.deepcopy(module.graph)
    for node in graph.nodes:
        node.target = FORMULAS.get(node.target, node.target)
    return torch.fx.GraphModule(module, graph)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    """`nn.MultiheadAttention`. Wherever the mask is not zero, a key is left out."""
    q, k, v = (
        functional.linear(*parts).unflatten(-1, (heads, -1)).transpose(1, 2)
        for parts in zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    )
    scores = q @ k.mT * (width // heads) ** -0.5
    if mask is not None:
        mask = mask[:, None, None] if mask_type == PADDING_MASK else mask
        scores = scores.masked_fill(mask.bool(), -torch.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    """`nn.TransformerEncoderLayer`. Its weights come in pairs, each with its bias."""
    *projections, use_gelu, norm_first, eps = rest[:7]
    norms, up, down = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15]
    mask, mask_type = rest[15:]

    def attend(x: Tensor) -> Tensor:
        settings = {"mask": mask, "mask_type": mask_type, "need_weights": False}
        return _attention(x, x, x, width, heads, *projections, **settings)[0]

    def feed_forward(x: Tensor) -> Tensor:
        activation = functional.gelu if use_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *up)), *down)

    for block, norm in zip((attend, feed_forward), norms, strict=True):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), *norm, eps))
        else:
            x = functional.layer_norm(x + block(x), (width,), *norm, eps)
    return x.contiguous()


def _scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    *rest: Any,
    **named: Any,
) -> Tensor:
    """A query that may see no key gives zeros, as left padding needs. Exported, it would not."""
    if dropout_p:
        raise Unsupported("its attention has dropout. Call .eval(), or pass dropout_p=0.")
    attend = functional.scaled_dot_product_attention
    result = attend(query, key, value, attn_mask, 0.0, *rest, **named)
    if attn_mask is None:
        return result
    visible = attn_mask if attn_mask.dtype == torch.bool else attn_mask != -torch.inf
    return result.clone().masked_fill_(~visible.any(-1, keepdim=True), 0)  # with the same strides


def _lstm(*args: Any) -> Any:
    results = _, hidden, cell = torch.lstm(*args)
    if hidden.shape != cell.shape:
        raise Unsupported(f"ONNX has no LSTM with a proj_size.\n  {ADVICE}")
    return results


FORMULAS = {
    functional.scaled_dot_product_attention: _scaled_dot_product_attention,
    torch.lstm: _lstm,
    torch._native_multi_head_attention: _attention,
    torch._transformer_encoder_layer_fwd: _encoder_layer,
}
