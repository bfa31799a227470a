"""Gaps between lists of PyTorch's tensors, and counts of their NaNs and infinities."""

from typing import Any

import torch

from tenon._gap import Gap, gap_between
from tenon._step import NonFinite
from tenon._torch.interception.aten import is_plain

READABLE = {torch.float64, torch.float32, torch.float16, torch.bfloat16}
READABLE |= {torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool}


def is_comparable(value: Any) -> bool:
    """Whether Tenon can borrow it."""
    return torch.is_tensor(value) and is_plain(value) and value.dtype in READABLE


def _readable(value: Any) -> Any:
    """Its values in a dtype that Tenon has, or None."""
    if not torch.is_tensor(value):
        return None
    if value.is_complex() and value.layout == torch.strided:
        value = torch.view_as_real(value.resolve_conj())
    if not is_plain(value):
        return None
    if value.dtype in READABLE:
        return value
    return value.float() if value.is_floating_point() else value.long()


def gap_of(a: list[Any] | None, b: list[Any] | None) -> Gap | None:
    """Of the results that both sides have. Devices differ in the statistics that they save."""
    if a is None or b is None:
        return None
    pairs = [
        (x, y)
        for x, y in zip(map(_readable, a), map(_readable, b), strict=False)
        if x is not None and y is not None and (x.shape, x.dtype) == (y.shape, y.dtype)
    ]
    return gap_between(pairs) if pairs else None


def gap_in_results(a: list[Any], b: list[Any]) -> Gap | None:
    """Of a whole model, whose sides may return other dtypes under autocast."""
    pairs = zip(map(_readable, a), map(_readable, b), strict=False)
    both = [(x, y) for x, y in pairs if x is not None and y is not None]
    return gap_between(both) if both else None


def count_non_finite(results: list[Any]) -> NonFinite:
    nans = infinities = 0
    for tensor in map(_readable, results):
        # A sum is finite only if all its terms are, and takes one pass.
        if tensor is not None and tensor.is_floating_point() and not tensor.sum().isfinite():
            nans += int(tensor.isnan().sum())
            infinities += int(tensor.isinf().sum())
    return NonFinite(nans, infinities)
