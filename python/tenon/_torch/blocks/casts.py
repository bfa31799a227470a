"""Changing the dtypes of a call's tensors."""

from typing import Any

import torch

from tenon._torch.interception.aten import AtenCall


def is_narrow(tensor: Any) -> bool:
    return tensor.dtype in (torch.float16, torch.bfloat16)


def widened(call: AtenCall) -> AtenCall:
    return call.map(lambda tensor: tensor.float() if is_narrow(tensor) else tensor)


def autocast(call: AtenCall) -> AtenCall:
    """For an op that autocast runs in 16 bits, on a route that does not reach autocast."""
    device = call.device.type
    if not torch.amp.is_autocast_available(device) or not torch.is_autocast_enabled(device):
        return call
    dtype = torch.get_autocast_dtype(device)
    return call.map(lambda x: x.to(dtype) if x.dtype == torch.float32 or is_narrow(x) else x)
