"""The function mode that shows marked tensors to Python as a GPU's, and gives each call a device.

PyTorch sets a mode aside while the mode handles a call. So the inside of a function such as
`F.layer_norm` sees CPU tensors, as Tenon's own code does.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import MethodWrapperType
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from tenon._torch.fake_cuda.generators import check_generator
from tenon._torch.fake_cuda.memory import CPU, CUDA, is_on_gpu, names_gpu
from tenon._torch.fake_cuda.refusals import refusal
from tenon._torch.fake_cuda.state import Switch
from tenon._torch.fake_cuda.transfers import Function, Transfers, is_pinned, pinned

_SPARSE_FACTORIES = frozenset(
    getattr(torch, f"sparse_{layout}_tensor")
    for layout in ("coo", "csr", "csc", "bsr", "bsc", "compressed")
)


class CudaFunctions(TorchFunctionMode):
    def __init__(self, switch: Switch) -> None:
        super().__init__()
        self.switch = switch
        self.transfers = transfers = Transfers(switch)
        self._special: dict[Any, Function] = {
            Tensor.device.__get__: _answering(CUDA),
            Tensor.is_cuda.__get__: _answering(True),
            Tensor.is_cpu.__get__: _answering(False),
            Tensor.get_device: _answering(CUDA.index),
            Tensor.is_pinned: lambda _, tensor, device=None: is_pinned(tensor),
            Tensor.record_stream: lambda _, tensor, stream: None,
            Tensor.numpy: self._numpy,
            Tensor.__array__: _as_array,
            Tensor.__dlpack__: _lend,
            Tensor.__cuda_array_interface__.__get__: _lend,
            Tensor.__repr__: self._repr,
            Tensor.__format__: self._format,
            Tensor.to: transfers.to,
            Tensor.cpu: transfers.cpu,
            Tensor.cuda: transfers.cuda,
            Tensor.type: transfers.type,
            Tensor.type_as: transfers.type_as,
            Tensor.copy_: transfers.copy,
            Tensor.__setitem__: transfers.set_item,
            Tensor.pin_memory: transfers.pin_memory,
            **dict.fromkeys((torch.tensor, torch.as_tensor, torch.asarray), transfers.from_data),
            **dict.fromkeys(
                (torch._pack_padded_sequence, torch._pad_packed_sequence), self._packing
            ),
            **dict.fromkeys((torch.device, torch._C._nn._parse_to), _parse_device),
            # `run_backward` chooses the device for these.
            **dict.fromkeys(
                (Tensor.backward, torch.autograd.backward, torch.autograd.grad), _as_it_is
            ),
        }

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if is_dynamo_compiling():
            return function(*args, **kwargs)
        if special := self._special.get(function):
            return special(function, *args, **kwargs)
        if type(function) is MethodWrapperType:  # an attribute, such as `shape`
            return function(*args, **kwargs)
        return self.run(function, *args, **kwargs)

    def run(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Runs a function on the device that it is asked for, or else on that of its tensors."""
        if kwargs.get("device") is None:
            on_gpu = _any_on_gpu(args) or _any_on_gpu(kwargs.values())
        elif on_gpu := names_gpu(kwargs["device"]):
            kwargs["device"] = CPU
        if kwargs.get("generator") is not None:
            check_generator(kwargs["generator"], on_gpu)
        if on_gpu:
            args = tuple(self._as_operand(function, value) for value in args)
        elif kwargs.get("pin_memory"):
            return pinned(self.run(function, *args, **kwargs | {"pin_memory": False}))
        return self.switch.call(on_gpu, function, *args, **kwargs)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """For the script's own code, which PyTorch may call back from inside a function."""
        with torch._C._EnableTorchFunction():
            if self in _get_current_function_mode_stack():
                yield
            else:
                with self:
                    yield

    def as_script(self, callback: Function) -> Function:
        return wraps(callback)(self.in_force()(callback))

    def _as_operand(self, function: Function, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if function in _SPARSE_FACTORIES:
            return self.transfers.moved(value, True)
        with torch._C.DisableTorchFunction():
            is_trained_number = value.requires_grad and not value.dim() and not is_on_gpu(value)
        return self.transfers.copied(value, False) if is_trained_number else value

    def _numpy(self, numpy: Function, tensor: Any, *, force: bool = False) -> Any:
        return (
            numpy(self.transfers.moved(tensor, False), force=True)
            if force
            else _as_array(numpy, tensor)
        )

    def _repr(self, as_text: Function, tensor: Any, **kwargs: Any) -> Any:
        if not is_on_gpu(tensor):
            return as_text(tensor, **kwargs)
        with self:
            return torch._tensor_str._str(tensor, **kwargs)

    def _format(self, as_text: Function, tensor: Any, spec: str) -> Any:
        if not tensor.dim() and type(tensor) is Tensor:
            return as_text(tensor, spec)
        with self:
            return object.__format__(tensor, spec)

    def _packing(self, function: Function, *args: Any, **kwargs: Any) -> Any:
        """The lengths of sequences stay on the CPU."""
        data, lengths = self.run(function, *args, **kwargs)
        return data, self.transfers.moved(lengths, False)


def _any_on_gpu(values: Iterable[Any]) -> bool:
    for value in values:
        if isinstance(value, Tensor):
            if is_on_gpu(value):
                return True
        elif isinstance(value, list | tuple) and _any_on_gpu(value):
            return True
    return False


def _as_it_is(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _parse_device(parse: Function, /, *args: Any, **kwargs: Any) -> Any:
    """A CPU-only build does not know what kind of device a bare index means."""
    if args and type(args[0]) is int:
        args = f"cuda:{args[0]}", *args[1:]
    return parse(*args, **kwargs)


def _answering(answer: Any) -> Callable[[Function, Any], Any]:
    return lambda ask, tensor: answer if is_on_gpu(tensor) else ask(tensor)


def _as_array(convert: Function, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if is_on_gpu(tensor):
        raise TypeError(
            "can't convert cuda:0 device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first."
        )
    return convert(tensor, *args, **kwargs)


def _lend(lend: Function, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if is_on_gpu(tensor):
        raise refusal("another library's use of a cuda tensor's memory")
    return lend(tensor, *args, **kwargs)
