"""One route for each composite op that PyTorch would route by device, layout or batch size."""

import math
from typing import Any

import torch

from tenon._torch.blocks import gpu_routes
from tenon._torch.blocks.attention import attention_gradients
from tenon._torch.blocks.casts import autocast, is_narrow, widened
from tenon._torch.blocks.whole import in_one_piece
from tenon._torch.interception.aten import AtenCall
from tenon._torch.interception.routing import (
    INVARIANT_KEY,
    PORTABLE_KEY,
    Direct,
    RouteTable,
    is_routed_by,
    unrouted,
)

aten = torch.ops.aten


def _with_bias(call: AtenCall) -> Any:
    """vmap adds a bias after rounding the matmul, which in float32 comes to the same."""
    if not any(map(torch._C._functorch.is_functorch_wrapped_tensor, call.tensors)):
        return unrouted(call)
    call = autocast(call)
    dtypes = {tensor.dtype for tensor in call.tensors}
    with torch._C._DisableAutocast():
        return unrouted(widened(call)).to(*dtypes) if len(dtypes) == 1 else unrouted(call)


def _linear(call: AtenCall) -> Any:
    """PyTorch adds the bias before rounding only if it and the input happen to be contiguous."""
    dense = {k: x.contiguous() for k, x in call.named.items() if k != "weight" and x is not None}
    return _with_bias(call.having(**dense))


def _cast_as_on_gpu(call: AtenCall) -> Any:
    """Under the invariant profile, autocast has a GPU's rules for every op of CPU tensors."""
    is_simulated = call.device.type == "cpu" and is_routed_by(INVARIANT_KEY)
    return gpu_routes.CASTS.get(call.function, unrouted)(call) if is_simulated else unrouted(call)


def _is_contiguous(tensor: Any) -> bool:
    return bool(tensor.layout == torch.strided and tensor.is_contiguous())


def _tensordot(call: AtenCall) -> Any:
    """PyTorch contracts all dims with `dot` only if the operands happen to be contiguous."""
    return _cast_as_on_gpu(call.map(lambda tensor: tensor.contiguous()))


def _einsum(call: AtenCall) -> Any:
    """From left to right, since opt_einsum chooses its order by the sizes."""
    return _cast_as_on_gpu(call.having(path=None))


def _dropout(call: AtenCall) -> Any:
    """As a CPU does it. A GPU has a fused kernel, which scales in another way."""
    values, p, is_training = call.args
    if not is_training or not 0 < p < 1:
        return unrouted(call)
    return values * torch.empty_like(values).bernoulli_(1 - p).div_(1 - p)


def _takes_tensor_cores(query: Any) -> bool:
    return is_narrow(query) and is_routed_by(INVARIANT_KEY)


def _attention(call: AtenCall) -> Any:
    call = autocast(call)
    query, mask = call.args[0], call.named.get("attn_mask")
    mask_fits = mask is None or mask.dtype in (torch.bool, torch.float32, query.dtype)
    if not mask_fits or len({tensor.dtype for tensor in call.args[:3]}) > 1:
        return unrouted(call)  # for PyTorch to refuse
    if call.named.get("dropout_p"):
        with torch._C._DisableAutocast():
            return _attention_in_parts(call)
    if _takes_tensor_cores(query):
        return in_one_piece(
            call, AtenCall.run_whole, _attention_in_parts, gradients=attention_gradients
        )
    return in_one_piece(call, _attention_whole, _attention_in_parts)


def _attention_whole(call: AtenCall) -> Any:
    """The query and the key each take the scale's root, as in PyTorch's math backend."""
    wide, scale = widened(call), call.named.get("scale")
    query, key = wide.args[:2]
    scale = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else scale
    root = math.sqrt(abs(scale))
    scaled = wide.having(query=query * math.copysign(root, scale), key=key * root, scale=1.0)
    return scaled.run_whole().to(call.args[0].dtype)


def _attention_in_parts(call: AtenCall) -> Any:
    given = dict(widened(call).named)
    mask = given.get("attn_mask")
    if mask is not None and mask.dtype == torch.bool:
        given["attn_mask"] = torch.where(mask, given["query"].new_zeros(()), -math.inf)
    return aten._scaled_dot_product_attention_math(**given)[0].to(call.args[0].dtype)


_BIASED = aten.addmm, aten.baddbmm, aten.conv1d, aten.conv2d, aten.conv3d, aten.conv_transpose1d
PORTABLE_ROUTES = RouteTable(
    PORTABLE_KEY,
    {
        **gpu_routes.ROUTES,
        **{op.default: Direct(_with_bias) for op in _BIASED},
        aten.conv_transpose2d.input: _with_bias,
        aten.conv_transpose3d.input: _with_bias,
        aten.linear.default: Direct(_linear, records_as_usual=_is_contiguous),
        aten.tensordot.default: _tensordot,
        aten.einsum.default: _einsum,
        aten.dropout.default: _dropout,
        aten.rms_norm.default: Direct(gpu_routes.rms_norm),  # whose gradients come from its parts
        aten.scaled_dot_product_attention.default: Direct(_attention, _takes_tensor_cores),
    },
)
# These promote alike on every device, and are too frequent to be slowed by a route.
_JOINS = aten.cat, aten.stack
INVARIANT_ROUTES = RouteTable(
    INVARIANT_KEY,
    {op: _cast_as_on_gpu for op in gpu_routes.CASTS if op.overloadpacket not in _JOINS},
    base=PORTABLE_ROUTES,
)
