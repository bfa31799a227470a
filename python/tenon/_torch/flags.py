"""PyTorch's switches, as Tenon's settings."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from tenon._context import Context

_matmul, _cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
_REDUCTIONS = ("allow_fp16_reduced_precision_reduction", "allow_bf16_reduced_precision_reduction")


def current_flags(dtype: Any = None) -> dict[str, bool]:
    return {
        "matmul_tf32": _matmul.fp32_precision == "tf32",
        "conv_tf32": _cudnn.conv.fp32_precision == "tf32",
        "cudnn": _cudnn.enabled,
        "reduced_precision_reduction": getattr(_matmul, _REDUCTIONS[dtype == torch.bfloat16]),
    }


def is_true(flag: str, value: Any) -> bool:
    """In any spelling that the library takes."""
    return Context(**{flag: value}).settings[flag] == "true"


@contextmanager
def pytorch_set_to(settings: Mapping[str, Any]) -> Iterator[None]:
    with ExitStack() as undo:

        def assign(owner: Any, name: str, value: Any) -> None:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        for name, value in settings.items():
            is_on = is_true(name, value)
            if name in ("matmul_tf32", "conv_tf32"):
                owner = _matmul if name == "matmul_tf32" else _cudnn.conv
                assign(owner, "fp32_precision", "tf32" if is_on else "ieee")
            elif name == "cudnn":
                assign(_cudnn, "enabled", is_on)
            elif name == "reduced_precision_reduction":
                for switch in _REDUCTIONS:
                    assign(_matmul, switch, is_on)
            elif name == "threads" and int(value):
                undo.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(int(value))
        yield


def describe_machine(device: Any) -> dict[str, Any]:
    on_gpu = device.type == "cuda"
    return {
        "torch": str(torch.__version__),
        "cuda": torch.version.cuda if on_gpu else None,
        "cudnn_version": _cudnn.version() if on_gpu else None,
        "gpu": torch.cuda.get_device_name(device) if on_gpu else None,
        "cpu_capability": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
    }
