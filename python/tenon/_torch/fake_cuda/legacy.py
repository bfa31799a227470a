"""`torch.cuda.FloatTensor` and the other tensor types of old scripts."""

from collections.abc import Callable
from typing import Any

import torch

from tenon._torch.interception.patch import Patch

_KINDS = "Double Float Half BFloat16 Long Int Short Char Byte Bool"


class _CudaTensorType(type):
    dtype: Any

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return torch.empty(0, dtype=cls.dtype, device="cuda").new(*args)

    def __instancecheck__(cls, value: Any) -> bool:
        return bool(torch.is_tensor(value) and value.is_cuda and value.dtype == cls.dtype)


def _set_default_type(original: Callable[[Any], None], kind: Any) -> None:
    name = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
    original(name.replace("torch.cuda.", "torch."))
    torch.set_default_device("cuda" if name.startswith("torch.cuda.") else None)


def install_tensor_types() -> None:
    for name in (f"{kind}Tensor" for kind in _KINDS.split()):
        fields = {"__module__": "torch.cuda", "dtype": getattr(torch, name).dtype, "is_cuda": True}
        setattr(torch.cuda, name, _CudaTensorType(name, (), fields))
    Patch(torch, "set_default_tensor_type", _set_default_type).__enter__()
