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


DIFFERENTIATED = ["nll_loss", "mse_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy"]

# For the ops that PyTorch does not have by the same name and arguments.
REFERENCES = {
    **{f"{op}_backward": partial(loss_backward, f"{op}_backward") for op in DIFFERENTIATED},
    "fused_sgd": fused_sgd,
    "fused_adam": partial(fused_adam, torch._fused_adam_),
    "fused_adamw": partial(fused_adam, torch._fused_adamw_),
    "foreach_norm": lambda input, **named: torch._foreach_norm([input], **named)[0],
    "amp_non_finite_check_and_unscale": unscale,
    "amp_update_scale": update_scale,
}
