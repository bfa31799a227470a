"""The portable profile's rule for ties: of equal elements, the lower index comes first."""

import math
from collections.abc import Callable
from typing import Any

import torch

from tenon._torch.interception.aten import AtenCall
from tenon._torch.interception.exactness import is_ordinary


def break_ties(call: AtenCall) -> list[Any] | None:
    """The values and indices that the call gives, or None if it is of another kind."""
    choose = _CHOICES.get(call.name)
    if not choose or call.function.namespace != "aten" or not is_ordinary(call.args[0]):
        return None
    if len(call.function._schema.returns) == 1:  # the median of all elements, with no index
        return None
    values, dim = torch.atleast_1d(call.args[0]), call.named.get("dim", -1)
    indices = choose(call, values, dim)
    shape = list(call.args[0].shape and indices.shape)
    if shape and call.name in ("kthvalue", "median") and not call.named.get("keepdim"):
        del shape[dim]
    return [values.gather(dim, indices).reshape(shape), indices.reshape(shape)]


def _ranking(values: Any, dim: int, is_descending: bool = False) -> Any:
    if values.is_floating_point():  # a radix sort would tell zeros and NaNs apart by their signs
        values = values.masked_fill(values == 0, 0).masked_fill(values.isnan(), math.nan)
    return values.sort(dim=dim, descending=is_descending, stable=True).indices


def _sort(call: AtenCall, values: Any, dim: int) -> Any:
    return _ranking(values, dim, call.named.get("descending", False))


def _topk(call: AtenCall, values: Any, dim: int) -> Any:
    return _ranking(values, dim, call.named.get("largest", True)).narrow(dim, 0, call.named["k"])


def _kthvalue(call: AtenCall, values: Any, dim: int) -> Any:
    return _ranking(values, dim).narrow(dim, call.named["k"] - 1, 1)


def _median(call: AtenCall, values: Any, dim: int) -> Any:
    """The lower of two middle elements, or else the first NaN, which is sorted past the numbers."""
    length, numbers = values.size(dim), (~values.isnan()).sum(dim, keepdim=True)
    return _ranking(values, dim).gather(dim, numbers.where(numbers < length, (length - 1) // 2))


_CHOICES: dict[str, Callable[[AtenCall, Any, int], Any]] = {
    "sort": _sort,
    "topk": _topk,
    "kthvalue": _kthvalue,
    "median": _median,
}
