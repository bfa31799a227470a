"""Copies that keep what a result can depend on: strides, and the offset from aligned storage."""

from typing import Any

import torch

ALIGNMENT = 64  # bytes


def is_strided(tensor: Any) -> bool:
    """Whether its values are just what its storage holds at its strides."""
    is_special = tensor.is_nested or tensor.is_quantized or tensor.is_meta or tensor.is_neg()
    return tensor.layout == torch.strided and not is_special and not tensor._is_zerotensor()


def view_in(storage: Any, tensor: Any, offset: int | None = None) -> Any:
    """The elements of `storage` that lie where `tensor` lies in its own."""
    blank = torch.empty(0, dtype=tensor.dtype, device=storage.device)
    offset = tensor.storage_offset() if offset is None else offset
    return blank.set_(storage, offset, tensor.shape, tensor.stride())


def faithful_copy(tensor: Any, device: Any = None) -> Any:
    if tensor.numel() == 0:
        return tensor.to(device or tensor.device, copy=True)
    lead = tensor.storage_offset() % (ALIGNMENT // tensor.itemsize)
    span = 1 + sum(
        (n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    stretch = tensor.detach().as_strided((lead + span,), (1,), tensor.storage_offset() - lead)
    return view_in(stretch.to(device or tensor.device, copy=True).untyped_storage(), tensor, lead)


def aligned(tensor: Any) -> Any:
    """Storage that maps a file can be misaligned, as it never is after a move to a GPU."""
    return tensor if tensor.untyped_storage().data_ptr() % ALIGNMENT == 0 else faithful_copy(tensor)


def placed_on(tensor: Any, device: Any) -> Any:
    is_there = tensor.device.type == device.type and device.index in (None, tensor.device.index)
    return aligned(tensor) if is_there else faithful_copy(tensor, device)
