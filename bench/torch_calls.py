"""The ops that PyTorch takes in another form. Each function here returns the work to time."""

from functools import partial

import torch
from contender import Work
from torch import Tensor

aten = torch.ops.aten
MEAN = 1


def recurrent(kind: type[torch.nn.RNNBase], x: Tensor, state: object, params: list[Tensor]) -> Work:
    """A module keeps its weights in the one buffer that cuDNN wants."""
    layer = kind(x.shape[-1], params[1].shape[-1], device=x.device)
    for own, given in zip(layer.parameters(), params, strict=True):
        own.copy_(given)
    return partial(layer, x, state)


def lstm(x: Tensor, hx: Tensor, params: list[Tensor], cx: Tensor) -> Work:
    return recurrent(torch.nn.LSTM, x, (hx, cx), params)


def gru(x: Tensor, hx: Tensor, params: list[Tensor]) -> Work:
    return recurrent(torch.nn.GRU, x, hx, params)


def fused_adamw(*lists: list[Tensor]) -> Work:
    *state, steps = lists
    rates = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01, "eps": 1e-8}
    return partial(aten._fused_adamw_, *state, [], steps, **rates, amsgrad=False, maximize=False)


def fused_sgd(
    params: list[Tensor], grads: list[Tensor], buffers: list[Tensor], momentum: float
) -> Work:
    rates = {"lr": 1e-3, "momentum": momentum, "dampening": 0, "weight_decay": 0}
    flags = dict.fromkeys(("nesterov", "maximize", "is_first_step"), False)
    return partial(aten._fused_sgd_, params, grads, buffers, **rates, **flags)


def index(x: Tensor, indices: list[Tensor]) -> Work:
    return partial(x.__getitem__, tuple(indices))


def binary_cross_entropy_with_logits(x: Tensor, target: Tensor) -> Work:
    return partial(torch.binary_cross_entropy_with_logits, x, target, reduction=MEAN)


def nll_loss_backward(x: Tensor, target: Tensor, grad: Tensor, total_weight: Tensor) -> Work:
    return partial(aten.nll_loss_backward.default, grad, x, target, None, MEAN, -100, total_weight)


def native_group_norm_backward(
    grad: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor, groups: int
) -> Work:
    sizes = (*x.shape[:2], x[0, 0].numel(), groups)
    backward = aten.native_group_norm_backward.default
    return partial(backward, grad, x, mean, rstd, weight, *sizes, [True] * 3)


def _fused_rms_norm_backward(
    grad: Tensor, x: Tensor, shape: tuple[int], rstd: Tensor, weight: Tensor
) -> Work:
    """PyTorch's CPU has no such kernel, and differentiates the ops that the norm is made of."""
    if x.is_cuda:
        backward = aten._fused_rms_norm_backward.default
        return partial(backward, grad, x, shape, rstd, weight, [True] * 2)
    with torch.enable_grad():
        y = torch.rms_norm(x.requires_grad_(), shape, weight.requires_grad_())
    return partial(torch.autograd.grad, y, (x, weight), grad, retain_graph=True)


def _scaled_mm(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, out_dtype: str) -> Work:
    return partial(torch._scaled_mm, a, b, scale_a, scale_b, out_dtype=getattr(torch, out_dtype))


def scaled_dot_product_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool, gqa: bool
) -> Work:
    attend = torch.nn.functional.scaled_dot_product_attention
    return partial(attend, query, key, value, mask, is_causal=is_causal, enable_gqa=gqa)
