"""PyTorch's ways to compute the losses' backward ops and the optimizers' steps."""

from functools import partial

import torch
from cases_training import REDUCTIONS

aten = torch.ops.aten


def loss_backward(op, input, reduction, **named):
    if op == "nll_loss_backward":
        op = "nll_loss2d_backward" if input.dim() == 4 else op
        named.setdefault("weight", None)
    return getattr(aten, op)(self=input, reduction=REDUCTIONS.index(reduction), **named)


def listed(named, name):
    return [named.pop(name)] if name in named else []


def fused_sgd(param, grad, **named):
    buffers = listed(named, "momentum_buffer")
    torch._fused_sgd_([param], [grad], buffers, **named)
    return param, *buffers, *[grad] * ("grad_scale" in named)


def fused_adam(op, param, grad, exp_avg, exp_avg_sq, step, **named):
    peaks = listed(named, "max_exp_avg_sq")
    op([param], [grad], [exp_avg], [exp_avg_sq], peaks, [step], amsgrad=bool(peaks), **named)
    return param, exp_avg, exp_avg_sq, *peaks, *[grad] * ("grad_scale" in named)


def unscale(input, found_inf, inv_scale):
    torch._amp_foreach_non_finite_check_and_unscale_([input], found_inf, inv_scale)
    return input, found_inf


def update_scale(scale, growth_tracker, found_inf, growth_factor, backoff_factor, growth_interval):
    factors = growth_factor, backoff_factor, growth_interval
    return torch._amp_update_scale_(scale, growth_tracker, found_inf, *factors), growth_tracker


def batch_norm_with_statistics(input, training, momentum, eps, **named):
    vectors = (named[name] for name in ("weight", "bias", "running_mean", "running_var"))
    may_use_cudnn = torch.backends.cudnn.enabled
    return torch._batch_norm_impl_index(input, *vectors, training, momentum, eps, may_use_cudnn)[:3]


def masked(results, output_mask):
    """Some kernels give a gradient that was not asked for."""
    return tuple(x if wanted else None for x, wanted in zip(results, output_mask, strict=True))


def batch_norm_backward(grad_out, input, weight, train, eps, output_mask, **named):
    """Goes where the forward op went, as autograd does."""
    running = named["running_mean"], named["running_var"]
    saved = named["save_mean"], named["save_invstd"]
    if (
        not train
        or torch._C._select_batch_norm_backend(input, weight, weight, *running, train, eps)
        != torch._C._BatchNormBackend.Cudnn
    ):
        arguments = grad_out, input, weight, *running, *saved, train, eps, output_mask
        return masked(torch.ops.aten.native_batch_norm_backward(*arguments), output_mask)
    layout = torch._prims_common.suggest_memory_format(input)
    dense = (x.contiguous(memory_format=layout) for x in (input, grad_out))
    reserve = input.new_empty(0, dtype=torch.uint8)
    results = torch.ops.aten.cudnn_batch_norm_backward(
        *dense, weight, *running, *saved, eps, reserve
    )
    return masked(results, output_mask)


def convolution_backward(**named):
    rest = {"bias_sizes": None, "dilation": [1], "transposed": False, "output_padding": [0]}
    results = torch.ops.aten.convolution_backward(**rest | named)
    return masked(results, named["output_mask"])


DIFFERENTIATED = ["nll_loss", "mse_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy"]

# For the ops that PyTorch does not have by the same name and arguments.
REFERENCES = {
    **{f"{op}_backward": partial(loss_backward, f"{op}_backward") for op in DIFFERENTIATED},
    "batch_norm_with_statistics": batch_norm_with_statistics,
    "batch_norm_backward": batch_norm_backward,
    "convolution_backward": convolution_backward,
    "fused_sgd": fused_sgd,
    "fused_adam": partial(fused_adam, torch._fused_adam_),
    "fused_adamw": partial(fused_adam, torch._fused_adamw_),
    "foreach_norm": lambda input, **named: torch._foreach_norm([input], **named)[0],
    "amp_non_finite_check_and_unscale": unscale,
    "amp_update_scale": update_scale,
}
