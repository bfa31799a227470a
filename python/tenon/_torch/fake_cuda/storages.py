"""Storages on the simulated GPU, as `torch.save`, `torch.load` and `deepcopy` handle them."""

from collections.abc import Callable
from typing import Any

import torch

from tenon._torch.fake_cuda.memory import CUDA, is_gpu_storage, mark_storage, names_gpu
from tenon._torch.fake_cuda.state import Switch
from tenon._torch.interception.patch import Patch

_BEFORE_CPU = 9  # the priority of PyTorch's tagger for the CPU is 10


def install_storages(switch: Switch) -> None:
    plain_clone = torch.UntypedStorage.clone

    def copied(storage: Any, on_gpu: bool) -> Any:
        copy = switch.call(False, plain_clone, storage)
        if on_gpu:
            mark_storage(copy)
        return copy

    def to(original: Callable[..., Any], storage: Any, device: Any, non_blocking: bool) -> Any:
        on_gpu = names_gpu(device)
        if on_gpu != is_gpu_storage(storage):
            storage = copied(storage, on_gpu)
        return storage if on_gpu else original(storage, device, non_blocking)

    torch.UntypedStorage.clone = lambda storage: copied(storage, is_gpu_storage(storage))
    Patch(torch.storage, "_to", to).__enter__()
    torch.serialization.register_package(
        _BEFORE_CPU, lambda storage: str(CUDA) if is_gpu_storage(storage) else None, lambda *_: None
    )
