"""Attention by the backend that a simulated GPU would take, and the invariant profile's gradients.

The route follows scaled_dot_product_attention, in ATen's native/transformers/attention.cpp.
"""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch

from tenon import _core
from tenon._core import Error
from tenon._exchange import borrow
from tenon._side import Side
from tenon._torch.blocks.casts import autocast
from tenon._torch.execution.attention import FUSED_OPS, permitted_backends
from tenon._torch.execution.computer import REFUSALS
from tenon._torch.execution.runner import Runner
from tenon._torch.execution.translation import is_readable
from tenon._torch.interception.aten import AtenCall
from tenon._torch.interception.routing import Route, unrouted

aten = torch.ops.aten
simulated_side: ContextVar[Side] = ContextVar("simulated_side")
is_dropping_attention: ContextVar[bool] = ContextVar("is_dropping_attention", default=False)
"""Whether the CPU's attention is running in place of a kernel that has its own dropout."""
_ALIGNMENT = 8  # of flash's heads, and of the memory-efficient kernel's mask


def _choose_backend(call: AtenCall) -> str | None:
    """None for a call that PyTorch will refuse, or run with draws that no GPU would make."""
    given, side = call.named, simulated_side.get(None)
    if side is None or given.get("dropout_p") or call.device.type != "cpu":
        return None
    if not all(map(is_readable, call.tensors)):
        return None
    mask = given.get("attn_mask")
    context = side.context({"attention": permitted_backends(mask)})
    with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():
        outlines = [_outline(x).on(side.device) for x in call.tensors]
    flags = bool(given.get("is_causal")), bool(given.get("enable_gqa"))
    try:
        return _core.attention_backend(context, *flags, *outlines)
    except Error as error:
        if error.status in REFUSALS:
            return None
        raise


def _outline(tensor: Any) -> _core.Tensor:
    """All that the choice depends on. One of torch.func's tensors has no memory to lend."""
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor) or type(tensor) is not torch.Tensor:
        tensor = torch.empty_strided(
            tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu"
        )
    return borrow(tensor.detach())


def _bias(call: AtenCall, hidden: float = -math.inf) -> Any:
    mask = call.named.get("attn_mask")
    if mask is None or mask.dtype != torch.bool:
        return mask
    return torch.where(mask, call.args[0].new_zeros(()), hidden)


def _needs_gradients(call: AtenCall) -> bool:
    return torch.is_grad_enabled() and any(x.requires_grad for x in call.args[:3])


def _options(call: AtenCall) -> dict[str, Any]:
    return {"is_causal": call.named.get("is_causal", False), "scale": call.named.get("scale")}


def _by_cudnn(call: AtenCall) -> Any:
    inputs = *call.args[:3], _bias(call, -65504.0), _needs_gradients(call)
    return aten._scaled_dot_product_cudnn_attention(*inputs, **_options(call))[0]


def _by_flash(call: AtenCall) -> Any:
    inputs, options, size = call.args[:3], _options(call), call.args[0].shape[-1]
    if not size % _ALIGNMENT:
        return aten._scaled_dot_product_flash_attention(*inputs, **options)[0]
    if options["scale"] is None:
        options["scale"] = 1 / math.sqrt(size)
    padded = (torch.constant_pad_nd(x, (0, -size % _ALIGNMENT)) for x in inputs)
    return aten._scaled_dot_product_flash_attention(*padded, **options)[0][..., :size]


def _by_efficient(call: AtenCall) -> Any:
    (query, key, value), bias = call.args[:3], _bias(call)
    if bias is not None:
        if any(stride % _ALIGNMENT for stride in bias.stride()[:-1]):
            size = bias.shape[-1]
            bias = torch.constant_pad_nd(bias, (0, _ALIGNMENT - size % _ALIGNMENT))[..., :size]
        bias = bias.expand(*query.shape[:3], key.shape[2])
    inputs = query, key, value, bias, _needs_gradients(call)
    return aten._scaled_dot_product_efficient_attention(*inputs, **_options(call))[0]


def _by_math(call: AtenCall) -> Any:
    return aten._scaled_dot_product_attention_math(**{**call.named, "attn_mask": _bias(call)})[0]


_BACKENDS = {"cudnn": _by_cudnn, "flash": _by_flash, "efficient": _by_efficient, "math": _by_math}


def _attention(call: AtenCall) -> Any:
    call = autocast(call)
    with torch._C._DisableAutocast():
        if backend := _choose_backend(call):
            return _BACKENDS[backend](call)
        token = is_dropping_attention.set(call.is_random)
        try:
            return unrouted(call)
        finally:
            is_dropping_attention.reset(token)


def _on_this_cpu(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's CPU lacks a GPU's fused ops, which a backward pass may call after the block."""
    runner = Runner(Side("cpu", {"profile": "native"}))
    outcome = runner.run_in_tenon(AtenCall(op, args, kwargs), is_complete=True)
    if outcome is None:
        raise NotImplementedError(f"{op} cannot take these arguments on a CPU")
    return outcome.results


def attention_gradients(call: AtenCall, gradient: Any, needs: Sequence[bool]) -> Any:
    """By Tenon's backward op, which unlike ATen's needs nothing from the forward pass."""
    given = call.named
    options = given.get("is_causal", False), given.get("scale"), given.get("enable_gqa", False)
    inputs = gradient, *call.args[:3], given.get("attn_mask"), *options, [*needs, False][:4]
    try:
        return torch.ops.tenon.scaled_dot_product_attention_backward(*inputs)[: len(needs)]
    except NotImplementedError:  # after the block has ended
        return None


ROUTES: dict[Any, Route] = {aten.scaled_dot_product_attention.default: _attention}

# It has no kernel, so it runs only where it is intercepted.
_OWN_OPS = torch.library.Library("tenon", "FRAGMENT")
_OWN_OPS.define(
    "scaled_dot_product_attention_backward(Tensor grad_out, Tensor query, Tensor key, Tensor value,"
    " Tensor? attn_mask, bool is_causal, float? scale, bool enable_gqa, bool[4] output_mask)"
    " -> (Tensor, Tensor, Tensor, Tensor)"
)

_CPU_KERNELS = torch.library.Library("aten", "IMPL", "CPU")
for _name in FUSED_OPS:
    _CPU_KERNELS.impl(_name, partial(_on_this_cpu, getattr(aten, _name).default))
