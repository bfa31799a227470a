"""Moving tensors between the CPU and the simulated GPU."""

from collections.abc import Callable
from typing import Any

import torch

from tenon._torch.fake_cuda.memory import CPU, is_on_gpu, mark, names_gpu
from tenon._torch.fake_cuda.state import Switch

CROSSES = "tenon_crosses"
"""A key in the metadata of each autograd node whose gradient changes device."""
_PINNED = "_tenon_is_pinned"

Function = Callable[..., Any]


class Transfers:
    """Each public method stands for a PyTorch function, which it gets as its first argument."""

    def __init__(self, switch: Switch) -> None:
        self._call = switch.call

    def moved(self, tensor: Any, on_gpu: bool) -> Any:
        return tensor if is_on_gpu(tensor) == on_gpu else self.copied(tensor, on_gpu)

    def copied(self, tensor: Any, on_gpu: bool) -> Any:
        """A copy whose gradient goes back to the tensor's own device."""
        was_on_gpu = is_on_gpu(tensor)

        def move_back(gradients: tuple[Any, ...], _: Any) -> tuple[Any, ...]:
            return tuple(x if x is None else self.moved(x, was_on_gpu) for x in gradients)

        with torch._C.DisableTorchFunction():
            copy = self._call(False, torch.Tensor.to, tensor, CPU, copy=True)
            if copy.grad_fn:
                copy.grad_fn.register_hook(move_back)
                copy.grad_fn.metadata[CROSSES] = True
        return mark(copy) if on_gpu else copy

    def converted(self, tensor: Any, on_gpu: bool, convert: Function) -> Any:
        """Between devices the CPU converts: copy_kernel_cuda, in ATen's native/cuda/Copy.cu."""
        if on_gpu and not is_on_gpu(tensor):
            return self.copied(self._call(False, convert, tensor), on_gpu)
        return self._call(on_gpu, convert, self.moved(tensor, on_gpu))

    def to(self, to: Function, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        place = args[0] if args else kwargs.get("device", kwargs.get("tensor"))
        if torch.is_tensor(place):
            on_gpu = is_on_gpu(place)
        elif isinstance(place, str | int | torch.device):
            if on_gpu := names_gpu(place):
                args, kwargs = (
                    ((CPU, *args[1:]), kwargs) if args else ((), kwargs | {"device": CPU})
                )
        else:
            on_gpu = is_on_gpu(tensor)
        return self.converted(tensor, on_gpu, lambda x: to(x, *args, **kwargs))

    def type_as(self, _: Function, tensor: Any, other: Any) -> Any:
        return self.to(torch.Tensor.to, tensor, other)

    def cpu(self, cpu: Function, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        return self.converted(tensor, False, lambda x: cpu(x, *args, **kwargs))

    def cuda(
        self,
        _: Function,
        tensor: Any,
        device: Any = None,
        non_blocking: bool = False,
        **layout: Any,
    ) -> Any:
        if device is not None and not names_gpu(device):
            raise RuntimeError("Invalid device, must be cuda device")
        return self.converted(tensor, True, lambda x: x.to(CPU, **layout))

    def type(
        self, type_: Function, tensor: Any, dtype: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if dtype is None:
            name = type_(tensor)
            return name.replace("torch.", "torch.cuda.") if is_on_gpu(tensor) else name
        if isinstance(dtype, torch.dtype):
            return self._call(is_on_gpu(tensor), type_, tensor, dtype, *args, **kwargs)
        name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
        on_cpu = name.replace("torch.cuda.", "torch.")
        return self.converted(tensor, on_cpu != name, lambda x: type_(x, on_cpu, *args, **kwargs))

    def from_data(self, make: Function, data: Any, *args: Any, **kwargs: Any) -> Any:
        """`torch.tensor` and its kin, which read anything but a tensor on the CPU."""
        if make is torch.as_tensor and len(args) == 2:
            (kwargs["dtype"], kwargs["device"]), args = args, ()
        device, is_tensor = kwargs.get("device"), torch.is_tensor(data)
        on_gpu = is_tensor and is_on_gpu(data) if device is None else names_gpu(device)
        if on_gpu:
            kwargs["device"] = CPU
        if is_tensor:
            return self._call(on_gpu, make, self.moved(data, on_gpu), *args, **kwargs)
        is_pinned = kwargs.pop("pin_memory", False)
        made = self._call(False, make, data, *args, **kwargs)
        if on_gpu:
            return self.copied(made.detach(), on_gpu).requires_grad_(made.requires_grad)
        return pinned(made) if is_pinned else made

    def copy(self, copy: Function, target: Any, other: Any, *args: Any, **kwargs: Any) -> Any:
        on_gpu = is_on_gpu(target)
        other = self.moved(other, on_gpu) if torch.is_tensor(other) else other
        return self._call(on_gpu, copy, target, other, *args, **kwargs)

    def set_item(self, set_item: Function, target: Any, index: Any, value: Any) -> Any:
        on_gpu = is_on_gpu(target)
        value = self.moved(value, on_gpu) if torch.is_tensor(value) else value
        return self._call(on_gpu, set_item, target, index, value)

    def pin_memory(self, _: Function, tensor: Any, device: Any = None) -> Any:
        if is_on_gpu(tensor):
            name = self.type(torch.Tensor.type, tensor)
            raise RuntimeError(f"cannot pin '{name}' only dense CPU tensors can be pinned")
        return tensor if is_pinned(tensor) else pinned(self.copied(tensor, False))


def pinned(tensor: Any) -> Any:
    setattr(tensor.untyped_storage(), _PINNED, True)
    return tensor


def is_pinned(tensor: Any) -> bool:
    return hasattr(tensor.untyped_storage(), _PINNED)
