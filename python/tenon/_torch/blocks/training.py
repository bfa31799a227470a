"""The routes of a training step, where PyTorch's Python code or autocast asks for the device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.optim import optimizer, swa_utils

from tenon._torch.interception.aten import AtenCall
from tenon._torch.interception.patch import Patch
from tenon._torch.interception.routing import (
    GPU_KEY,
    INVARIANT_KEY,
    PORTABLE_KEY,
    Route,
    is_routed_by,
    unrouted,
)


def _foreach_devices(original: Callable[[], list[str]]) -> list[str]:
    """Simulated and invariant optimizers work on lists, and portable ones on single tensors."""
    if is_routed_by(GPU_KEY) or is_routed_by(INVARIANT_KEY):
        return [*original(), "cpu"]
    return [] if is_routed_by(PORTABLE_KEY) else original()


_PATCHES = [
    Patch(module, "_get_foreach_kernels_supported_devices", _foreach_devices)
    for module in (optimizer, swa_utils)
]


@contextmanager
def routed_optimizers() -> Iterator[None]:
    """Has optimizers that were left to choose follow the route table that is in force."""
    with _PATCHES[0], _PATCHES[1]:
        yield


def _cross_entropy(call: AtenCall) -> Any:
    """A CPU's autocast widens the logits. A GPU's takes log_softmax in their own dtype."""
    is_autocast = torch.is_autocast_enabled("cpu") and call.device.type == "cpu"
    return call.run_in_parts() if is_autocast else unrouted(call)


ROUTES: dict[Any, Route] = {torch.ops.aten.cross_entropy_loss.default: _cross_entropy}
