"""Samples of the losses' backward ops and of the optimizers' steps, which have no OpInfo."""

from functools import partial

import torch
from cases_training import REDUCTIONS
from references_training import DIFFERENTIATED, REFERENCES


def nll_loss_forward(input, target, reduction, ignore_index, weight=None):
    aten = torch.ops.aten
    op = aten.nll_loss2d_forward if input.dim() == 4 else aten.nll_loss_forward
    return op(input, target, weight, REDUCTIONS.index(reduction), ignore_index)


def loss_backward(info, name, sample):
    named = {"input": sample.input, "target": sample.args[0], "reduction": "mean"}
    named |= {key: value for key, value in sample.kwargs.items() if value is not None}
    if name == "nll_loss":
        if sample.input.dim() not in (1, 2, 4):
            return
        named.setdefault("ignore_index", -100)
        yield "nll_loss_forward", nll_loss_forward, (), dict(named)
        named["total_weight"] = nll_loss_forward(**named)[1]
    elif name in ("smooth_l1_loss", "huber_loss"):
        named.setdefault("beta" if name == "smooth_l1_loss" else "delta", 1.0)
    if name != "nll_loss":
        named["input"], named["target"] = torch.broadcast_tensors(sample.input, sample.args[0])
    named["grad_output"] = torch.randn_like(info.op(sample.input, *sample.args, **sample.kwargs))
    yield f"{name}_backward", REFERENCES[f"{name}_backward"], (), named


DERIVED = dict.fromkeys(DIFFERENTIATED, loss_backward)


def steps(device, dtype):
    if dtype not in (torch.float32, torch.float64):
        return
    draw = partial(torch.rand, 5, 37, dtype=dtype, device=device)
    number = partial(torch.tensor, dtype=torch.float32, device=device)
    for decay, maximize in ((0, False), (0.1, True)):
        common = {"param": draw(), "grad": draw(), "lr": 0.1}
        common |= {"weight_decay": decay, "maximize": maximize}
        sgd = {"momentum_buffer": draw(), "momentum": 0.9, "dampening": 0.2, "nesterov": maximize}
        adam = {"exp_avg": draw(), "exp_avg_sq": draw(), "step": number(3)}
        adam |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
        unscale = {"input": draw().log() / decay, "found_inf": number(0), "inv_scale": number(0.3)}
        update = {"scale": number(8), "growth_tracker": number(1).int(), "found_inf": number(decay)}
        update |= {"growth_factor": 2, "backoff_factor": 0.5, "growth_interval": 2}
        calls = {
            "fused_sgd": common | sgd | {"is_first_step": False},
            "fused_adam": common | adam,
            "fused_adamw": common | adam | {"max_exp_avg_sq": draw()},
            "foreach_norm": {"input": draw(), "ord": 1 + maximize},
            "amp_non_finite_check_and_unscale": unscale,
            "amp_update_scale": update,
        }
        yield from ((op, REFERENCES[op], (), named) for op, named in calls.items())
