"""Tensors of other libraries, which cross through DLPack without a copy."""

import array
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tenon import _core
from tenon._core import Tensor

DL_CUDA = 2
DEFAULT_STREAM = 1


class Array(Protocol):
    """A tensor of Tenon, PyTorch, NumPy or any other library that speaks DLPack."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


def is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") or _is_numpy_scalar(value)


def is_torch(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _is_numpy_scalar(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))


def borrow(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not is_array(value):
        raise TypeError(f"expected a tensor or an array, not {type(value).__name__}")
    if is_torch(value):
        value = value.detach()
    elif hasattr(value, "__array_interface__"):
        value = _with_plain_layout(value)
    stream = {"stream": DEFAULT_STREAM} if value.__dlpack_device__()[0] == DL_CUDA else {}
    try:
        capsule = value.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # a producer from before DLPack 1.0
        capsule = value.__dlpack__(**stream)
    return _core.from_capsule(capsule)


def _with_plain_layout(value: Any) -> Any:
    """Copies only what no tensor can view: reversed, byte-swapped or misaligned NumPy arrays."""
    import numpy

    value = numpy.asarray(value)
    whole_steps = all(stride >= 0 and stride % value.itemsize == 0 for stride in value.strides)
    if whole_steps and value.dtype.isnative and value.flags.aligned:
        return value
    return value.astype(value.dtype.newbyteorder("="), order="C")


def converter_like(value: Any) -> Callable[[Tensor], Any]:
    """What turns a result into a tensor of the library that `value` is of."""
    name = "torch" if is_torch(value) else type(value).__module__.partition(".")[0]
    convert: Callable[[Tensor], Any] = getattr(sys.modules.get(name), "from_dlpack", borrow)
    return convert


def tensor(data: Any, dtype: Any = None, device: str | None = None) -> Tensor:
    """A Tensor of numbers, nested lists, or another library's tensor.

    It shares that tensor's memory, unless `dtype` or `device` calls for a copy.
    """
    result = borrow(data) if is_array(data) else _of_numbers(data, dtype)
    if dtype is not None and str(dtype).removeprefix("torch.") != result.dtype:
        result = _core.Op("to")(result, dtype)
    return result if device is None else result.on(str(device))


def _of_numbers(data: Any, dtype: Any) -> Tensor:
    shape, items = [], [data]
    while items and isinstance(items[0], Sequence) and not isinstance(items[0], str):
        shape.append(len(items[0]))
        if not all(isinstance(item, Sequence) and len(item) == shape[-1] for item in items):
            raise ValueError("the lists differ in length")
        items = [inner for item in items for inner in item]
    are_integers = bool(items) and all(isinstance(item, int) for item in items)
    words = array.array("q" if are_integers else "d", items).tobytes()
    are_flags = all(isinstance(item, bool) for item in items)
    natural = ("bool" if are_flags else "int64") if are_integers else "float32"
    result: Tensor = _core.Op("to")(_core.from_bytes(words, are_integers), dtype or natural)
    return result.reshape(*shape)
