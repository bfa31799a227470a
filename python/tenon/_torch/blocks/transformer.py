"""The fused paths of MultiheadAttention and TransformerEncoderLayer, as a GPU composes them.

They follow native_multi_head_attention_cuda, in ATen's native/transformers/cuda/attention.cu, and
transformer_encoder_layer_forward, in native/transformers/transformer.cpp.
"""

import math
from typing import Any

import torch
from torch.nn import functional

from tenon._torch.interception.aten import AtenCall
from tenon._torch.interception.routing import Route

aten = torch.ops.aten
_KEY_PADDING_MASK = 1  # of shape [batch, keys]; the other types broadcast to the scores


def _heads_of(x: Any, count: int) -> Any:
    return x.unflatten(-1, (count, -1)).transpose(1, 2)


def _projections(query: Any, key: Any, value: Any, weight: Any) -> Any:
    """Inputs that are one tensor share a matmul."""
    size = query.shape[-1]
    if key is not value:
        inputs, weights = [query, key, value], weight.split(size)
    elif query is not key:
        inputs, weights = [query, key], weight.split([size, 2 * size])
    else:
        inputs, weights = [query], [weight]
    return torch.cat([x @ w.t() for x, w in zip(inputs, weights, strict=True)], -1)


def _attention_weights(given: dict[str, Any]) -> tuple[Any, Any]:
    """With the values. One kernel adds the bias and scales the query, and rounds once."""
    heads, mask, dtype = given["num_head"], given.get("mask"), given["query"].dtype
    wide = torch.promote_types(dtype, torch.float32)
    qkv = _projections(given["query"], given["key"], given["value"], given["qkv_weight"])
    query, key, value = (
        _heads_of(x, heads) for x in (qkv.to(wide) + given["qkv_bias"]).chunk(3, -1)
    )
    scale = torch.tensor(1 / math.sqrt(query.shape[-1]), dtype=dtype, device="cpu").item()
    scores = (query * scale).to(dtype) @ key.to(dtype).transpose(2, 3)
    if mask is not None:
        mask = mask[:, None, None] if given.get("mask_type") == _KEY_PADDING_MASK else mask
        scores = scores.masked_fill(mask.bool(), -math.inf)
    return scores.softmax(-1), value.to(dtype)


def _attention(call: AtenCall) -> tuple[Any, Any]:
    given = call.named
    x, heads, needs_weights = given["query"], given["num_head"], given.get("need_weights", True)
    is_plain_self_attention = x is given["key"] is given["value"] and given.get("mask") is None
    has_fused_kernel = x.shape[-1] % (8 * heads) == 0 and x.dtype != torch.float64
    weights = None
    if is_plain_self_attention and has_fused_kernel and not needs_weights:
        qkv = functional.linear(x, given["qkv_weight"], given["qkv_bias"]).chunk(3, -1)
        mixed = functional.scaled_dot_product_attention(*(_heads_of(y, heads) for y in qkv))
    else:
        weights, values = _attention_weights(given)
        mixed = weights @ values
    mixed = mixed.transpose(1, 2).flatten(2).contiguous()
    output = functional.linear(mixed, given["proj_weight"], given["proj_bias"])
    if weights is None or not needs_weights:
        return output, None
    return output, weights.sum(1) / heads if given.get("average_attn_weights", True) else weights


def _encoder_layer(call: AtenCall) -> Any:
    given = call.named

    def norm(x: Any, number: int) -> Any:
        weight, bias = given[f"norm_weight_{number}"], given[f"norm_bias_{number}"]
        return functional.layer_norm(x, x.shape[-1:], weight, bias, given["eps"])

    def attend(x: Any) -> Any:
        names = "embed_dim", "num_heads", "qkv_weight", "qkv_bias", "proj_weight", "proj_bias"
        arguments = *(given[name] for name in names), given.get("mask"), False, True
        return aten._native_multi_head_attention(x, x, x, *arguments, given.get("mask_type"))[0]

    def feed_forward(x: Any) -> Any:
        first = given["ffn_bias_1"], x.flatten(0, 1), given["ffn_weight_1"].t()
        hidden = aten._addmm_activation(*first, use_gelu=given["use_gelu"])
        return torch.addmm(given["ffn_bias_2"], hidden, given["ffn_weight_2"].t()).view(x.shape)

    x = given["src"]
    for number, block in enumerate((attend, feed_forward), start=1):
        x = block(norm(x, number)) + x if given["norm_first"] else norm(block(x) + x, number)
    return x


ROUTES: dict[Any, Route] = {
    aten._native_multi_head_attention.default: _attention,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
