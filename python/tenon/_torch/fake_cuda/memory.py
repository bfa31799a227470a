"""Which storages are on the simulated GPU, and how much memory they take."""

import sys
from typing import Any

import torch
from torch._C import _functorch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
_MARK = "_tenon_allocation"  # PyTorch keeps a storage's attributes for as long as the storage
_BLOCK_BYTES = 512  # kMinBlockSize, in c10's CUDACachingAllocator


class Allocation:
    live_bytes = peak_bytes = 0

    def __init__(self, size: int) -> None:
        self.size = -(-size // _BLOCK_BYTES) * _BLOCK_BYTES
        Allocation.live_bytes += self.size
        Allocation.peak_bytes = max(Allocation.peak_bytes, Allocation.live_bytes)

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing():
            Allocation.live_bytes -= self.size

    @staticmethod
    def reset_peak() -> None:
        Allocation.peak_bytes = Allocation.live_bytes


def is_gpu_storage(storage: Any) -> bool:
    return hasattr(storage, _MARK)


def mark_storage(storage: Any) -> None:
    """Marking it again accounts for a change of its size."""
    if not is_gpu_storage(storage) or getattr(storage, _MARK).size < storage.nbytes():
        setattr(storage, _MARK, Allocation(storage.nbytes()))


def is_on_gpu(tensor: Any) -> bool:
    with torch._C.DisableTorchFunction():
        return any(map(is_gpu_storage, _storages_of(tensor)))


def mark(tensor: Any) -> Any:
    """Puts the tensor on the GPU, along with all that shares its memory."""
    with torch._C.DisableTorchFunction():
        for storage in _storages_of(tensor):
            mark_storage(storage)
    return tensor


def _storages_of(tensor: Any) -> list[Any]:
    while _functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    if type(tensor) is not torch.Tensor and is_traceable_wrapper_subclass(tensor):
        inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        return [storage for part in inner for storage in _storages_of(part)]
    if not tensor.is_cpu or tensor.is_mkldnn:
        return []
    if tensor.layout != torch.strided:
        with torch._C._DisableTorchDispatch():
            tensor = tensor._values() if tensor.is_sparse else tensor.values()
    return [tensor.untyped_storage()] if torch._C._has_storage(tensor) else []


def names_gpu(device: Any) -> bool:
    """Whether a `device` argument, in any spelling, means the GPU. It refuses a second one."""
    with torch._C.DisableTorchFunction():
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cuda" and device.index:
        raise torch.AcceleratorError(
            f"CUDA error: invalid device ordinal: there is no {device} beside the simulated GPU"
        )
    return bool(device.type == "cuda")
