"""Tensors of other libraries, which cross through DLPack without a copy."""

import array
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from tenon import _core
from tenon._core import Error, Tensor
from tenon._releases import is_supported

DL_CUDA = 2
DEFAULT_STREAM = 1

_is_attached = False


class Array(Protocol):
    """A tensor of Tenon, PyTorch, NumPy or any other library that speaks DLPack."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


def is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") or _is_numpy_scalar(value)


def is_torch(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _is_numpy_scalar(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))


def attach_torch() -> bool:
    """Gives the extension PyTorch's stream and allocator. Returns whether this call did so."""
    global _is_attached
    torch = sys.modules.get("torch")
    if _is_attached or not torch or not is_supported(torch.__version__):
        return False
    # Compiled code allocates with these too. They are quick, and no dispatch mode sees them.
    allocators = torch._C._dynamo.guards
    _core.attach_torch(
        torch.Tensor,
        torch.nn.Parameter,
        torch.Tensor.__dlpack_c_exchange_api__,
        {name: value for name, value in vars(torch).items() if type(value) is torch.dtype},
        allocators._empty_strided_cpu,
        allocators._empty_strided_cuda,
        torch.cuda._exchange_device,
        torch.cuda._maybe_exchange_device,
        torch.autograd.graph.increment_version,
    )
    _is_attached = True
    return True


def borrow(value: Any) -> Tensor:
    """A Tensor over the value's memory, or over a copy where DLPack cannot describe that."""
    return value if isinstance(value, Tensor) else _import(_viewable(_bare(value)))


@contextmanager
def borrow_to_write(value: Any) -> Iterator[Tensor]:
    """Where `borrow` has to copy, the copy is written back unless the block fails."""
    if isinstance(value, Tensor):
        yield value
        return
    target = _bare(value)
    viewable = _viewable(target)
    is_copy = viewable is not target
    if _is_numpy_scalar(value) or (is_copy and not is_torch(target) and not target.flags.writeable):
        viewable.flags.writeable = is_copy = False  # for the op to refuse, if it does write
    yield _import(viewable)
    if is_copy:
        target[...] = viewable


def note_overwritten(value: Any) -> None:
    """Lets autograd refuse a backward pass that needs what the tensor held before."""
    if is_torch(value):
        sys.modules["torch"].autograd.graph.increment_version(value)


def _bare(value: Any) -> Any:
    """The same memory as a plain tensor or array. Refuses what is more than its memory."""
    if not is_array(value):
        raise TypeError(f"expected a tensor or an array, not {type(value).__name__}")
    if is_torch(value):
        if not _holds_its_elements(value):
            raise TypeError(
                f"this {type(value).__name__} has no strided memory of its own, as sparse, nested, "
                "meta and wrapper tensors do not; pass a plain tensor"
            )
        return value.detach()
    if not hasattr(value, "__array_interface__"):
        return value
    import numpy

    if "numpy.ma" in sys.modules and numpy.ma.is_masked(value):
        raise TypeError("Tenon has no masks; pass the masked array's .filled() or .compressed()")
    return numpy.asarray(value)


def _holds_its_elements(tensor: Any) -> bool:
    """PyTorch exports some tensors that do not, with their offset for an address."""
    if tensor.is_nested or tensor.is_meta:
        return False
    try:
        storage = tensor.untyped_storage()
        return bool(tensor.numel() == 0 or storage.data_ptr() != 0)
    except RuntimeError:
        return False


def _viewable(value: Any) -> Any:
    """Copies only lazily negated tensors, and reversed, byte-swapped or misaligned arrays."""
    if is_torch(value):
        return value.resolve_conj().resolve_neg() if value.is_conj() or value.is_neg() else value
    if not hasattr(value, "__array_interface__"):
        return value
    whole_steps = all(stride >= 0 and stride % value.itemsize == 0 for stride in value.strides)
    if whole_steps and value.dtype.isnative and value.flags.aligned:
        return value
    return value.astype(value.dtype.newbyteorder("="), order="C")


def _import(value: Any) -> Tensor:
    if not (is_torch(value) and value.is_cuda):
        return _core.from_capsule(_capsule_of(value))
    cuda = sys.modules["torch"].cuda
    with cuda.device(value.device):  # PyTorch exports only from its current GPU
        if cuda.is_current_stream_capturing():
            raise Error(
                "a CUDA graph cannot capture this call; pass only plain tensors of PyTorch's"
            )
        return _core.from_capsule(_capsule_of(value))


def _capsule_of(value: Any) -> object:
    stream = {"stream": DEFAULT_STREAM} if value.__dlpack_device__()[0] == DL_CUDA else {}
    try:
        return value.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # a producer from before DLPack 1.0
        return value.__dlpack__(**stream)


def finish_work(device: str) -> None:
    """Another library may next write to what we read, on a stream that does not wait for ours."""
    if device != "cpu":
        _core.synchronize(device)


def converter_like(value: Any) -> Callable[[Tensor], Any]:
    """What turns a result into a tensor of the library that `value` is of."""
    name = "torch" if is_torch(value) else type(value).__module__.partition(".")[0]
    convert: Callable[[Tensor], Any] = getattr(sys.modules.get(name), "from_dlpack", borrow)
    return convert


def tensor(data: Any, dtype: Any = None, device: str | None = None) -> Tensor:
    """A Tensor of numbers, nested lists, or another library's tensor.

    It shares that tensor's memory, unless `dtype` or `device` calls for a copy, or DLPack cannot
    describe the tensor, as with a reversed NumPy array.
    """
    result = borrow(data) if is_array(data) else _of_numbers(data, dtype)
    if dtype is not None and str(dtype).removeprefix("torch.") != result.dtype:
        result = _core.Op("to")(result, dtype)
        if not isinstance(data, Tensor):
            finish_work(result.device)
    return result if device is None else result.on(str(device))


def _of_numbers(data: Any, dtype: Any) -> Tensor:
    shape, items = [], [data]
    while items and isinstance(items[0], Sequence) and not isinstance(items[0], str):
        shape.append(len(items[0]))
        if not all(isinstance(item, Sequence) and len(item) == shape[-1] for item in items):
            raise ValueError("the lists differ in length")
        items = [inner for item in items for inner in item]
    are_integers = bool(items) and all(isinstance(item, int) for item in items)
    is_unsigned = are_integers and min(items) >= 0 and str(dtype).endswith("uint64")
    words = array.array("Q" if is_unsigned else "q" if are_integers else "d", items).tobytes()
    are_flags = all(isinstance(item, bool) for item in items)
    natural = ("bool" if are_flags else "int64") if are_integers else "float32"
    result: Tensor = _core.Op("to")(_core.from_bytes(words, are_integers), dtype or natural)
    return result.reshape(*shape)
