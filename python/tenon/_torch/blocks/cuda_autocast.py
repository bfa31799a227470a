"""`torch.autocast("cuda")` in a simulation, whose tensors only the CPU's autocast reaches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from tenon._torch.interception.patch import Patch
from tenon._torch.interception.routing import GPU_KEY, INVARIANT_KEY, is_routed_by


def _simulates_gpu() -> bool:
    return is_routed_by(GPU_KEY) or is_routed_by(INVARIANT_KEY)


def _create(
    create: Callable[..., None],
    block: Any,
    device_type: str,
    dtype: Any = None,
    *args: Any,
    **kwargs: Any,
) -> None:
    """PyTorch would turn it off on a machine with no GPU."""
    if device_type != "cuda" or not _simulates_gpu():
        return create(block, device_type, dtype, *args, **kwargs)
    create(block, "cpu", dtype or torch.get_autocast_dtype("cuda"), *args, **kwargs)
    block.device = "cuda"


def _enter(enter: Callable[[Any], Any], block: Any) -> Any:
    enter(block)
    if block.device == "cuda" and _simulates_gpu():
        twin = torch.autocast("cpu", block.fast_dtype, block._enabled, block._cache_enabled)
        vars(block).setdefault("_cpu_twins", []).append(enter(twin))
    return block


def _exit(leave: Callable[..., Any], block: Any, *error: Any) -> Any:
    if twins := vars(block).get("_cpu_twins"):
        leave(twins.pop(), *error)
    return leave(block, *error)


_CREATE = Patch(torch.autocast, "__init__", _create)
_ENTER = Patch(torch.autocast, "__enter__", _enter)
_EXIT = Patch(torch.autocast, "__exit__", _exit)


@contextmanager
def cuda_autocast_on_cpu() -> Iterator[None]:
    """In a simulation, CUDA's autocast switches the CPU's along with it."""
    with _CREATE, _ENTER, _EXIT:
        yield
