"""PyTorch's backends for attention: which are permitted, and what their ATen ops give."""

import math
import os
import re
from typing import Any

import torch
from torch import _C

from tenon._torch.execution.translation import Compute, Translation
from tenon._torch.interception.aten import AtenCall

# As the setting `attention` names them, in PyTorch's first order, with its numbers and switches.
_BACKENDS = {
    "flash": (1, _C._get_flash_sdp_enabled, _C._set_sdp_use_flash),
    "efficient": (2, _C._get_mem_efficient_sdp_enabled, _C._set_sdp_use_mem_efficient),
    "math": (0, _C._get_math_sdp_enabled, _C._set_sdp_use_math),
    "cudnn": (3, _C._get_cudnn_sdp_enabled, _C._set_sdp_use_cudnn),
}
_NAMES = {number: name for name, (number, _, _) in _BACKENDS.items()}
_FIRST_ORDER, _HOPPERS_ORDER = list(_BACKENDS), ["cudnn", "flash", "efficient", "math"]
FUSED_OPS = {
    f"_scaled_dot_product_{name}_attention{end}": name
    for name in ("cudnn", "flash", "efficient")
    for end in ("", "_backward")
}


def permitted_backends(mask: Any = None) -> str:
    """The setting `attention` that PyTorch's flags amount to. cuDNN gives no mask a gradient."""
    order = [_NAMES[number] for number in _C._get_sdp_priority_order() if number in _NAMES]
    is_usual = order == _FIRST_ORDER or (order == _HOPPERS_ORDER and torch.cuda.is_initialized())
    is_usual &= os.environ.get("TORCH_CUDNN_SDPA_DEPRIORITIZED") != "1"
    is_deterministic = _C._get_deterministic_algorithms()
    is_strict = is_deterministic and not _C._get_deterministic_algorithms_warn_only()
    enabled = [name for name in order if _BACKENDS[name][1]()]
    bars_cudnn = is_strict or (mask is not None and mask.requires_grad)
    if bars_cudnn and len(enabled) > 1:
        enabled = [name for name in enabled if name != "cudnn"]
    elif is_usual and len(enabled) == len(_BACKENDS) and not is_deterministic:
        return "auto"
    return ("+" if is_usual else ">").join(enabled) or "auto"


def permit_backends(setting: str) -> None:
    listed = list(_BACKENDS) if setting == "auto" else re.split("[+>]", setting)
    for name, (_, _, switch) in _BACKENDS.items():
        switch(name in listed)
    if ">" in setting:
        first = [_BACKENDS[name][0] for name in listed]
        _C._set_sdp_priority_order(list(dict.fromkeys(first + _C._get_sdp_priority_order())))


def backend_of(call: AtenCall) -> str | None:
    """If the call is of a GPU's fused op."""
    return FUSED_OPS.get(call.name)


def backends_for(call: AtenCall) -> str:
    """For a side that repeats another's call, and chooses afresh as far as it can.

    The flags may have changed by the backward pass, and flash gets heads that are padded already.
    """
    if "attention" not in call.name:
        return "auto"
    backend = backend_of(call)
    if backend in ("flash", "efficient") and call.name.endswith("backward"):
        return backend
    if backend == "flash" and not call.args[0][..., -1].any():
        return backend
    return permitted_backends(call.named.get("attn_bias"))


def with_all_results(call: AtenCall, translation: Translation) -> Translation:
    """For a GPU's fused op on CPU tensors, where PyTorch cannot supply those after the first."""
    backend, (query, key) = backend_of(call), call.args[:2]

    def finish(results: list[Any], _: Compute) -> list[Any]:
        output, logsumexp = results
        lengths = None, None, query.shape[2], key.shape[2]
        seeds = [query.new_zeros((), dtype=torch.int64) for _ in range(2)]
        if backend == "efficient":
            batch, heads, queries, size = output.shape
            output = _laid_out_as(
                output.new_empty(batch, queries, heads, size).transpose(1, 2), output
            )
            kept = -(-queries // 32) * 32 if call.named["compute_log_sumexp"] else 0
            padded = torch.constant_pad_nd(logsumexp, (0, kept - queries), math.inf)
            return [output, padded, *seeds]
        if output.shape == query.shape:
            output = _laid_out_as(torch.empty_like(query), output)
        if backend == "flash":
            return [output, logsumexp, *lengths, *seeds, query.new_empty(0)]
        saved = logsumexp[..., None] if call.named["compute_log_sumexp"] else None
        return [output, saved, *lengths, *seeds, None]

    return Translation("scaled_dot_product_attention_with_lse", translation.arguments, finish)


def _laid_out_as(blank: Any, values: Any) -> Any:
    return values if values.stride() == blank.stride() else blank.copy_(values)
