"""PyTorch's ATen calls: catching them, and telling what kind each is."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from tenon._torch.exactness import is_exact, names

# PyTorch's CPU builds these from other ops, where a GPU has one kernel.
KEPT_WHOLE = frozenset({"rms_norm", "softmax", "log_softmax"})

# These read or change what describes a tensor, or allocate one.
BOOKKEEPING = names(
    """dense_dim dim empty empty_like empty_permuted empty_strided is_coalesced is_contiguous
    is_non_overlapping_and_dense is_pinned is_same_size is_set_to is_strides_like_format new_empty
    new_empty_strided numel record_stream resize resize_as set size sparse_dim storage_offset stride
    sym_is_contiguous sym_numel sym_size sym_storage_offset sym_stride _has_same_storage_numel
    _unsafe_view"""
)

# These only draw random numbers. Each kind of device has a generator of its own.
DRAWS = names(
    """bernoulli binomial cauchy exponential geometric log_normal multinomial native_dropout normal
    poisson rand rand_like randint randint_like randn randn_like random randperm uniform
    _sample_dirichlet _standard_gamma"""
)


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping):
        yield from tensors_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)
    elif is_dataclass(value):
        yield from tensors_in([getattr(value, field.name) for field in fields(value)])


def is_plain(tensor: Any) -> bool:
    """Whether it is strided memory that Tenon can read."""
    special = tensor.is_nested or tensor.is_quantized or tensor.is_complex() or tensor.is_meta
    return tensor.layout == torch.strided and not special


@dataclass(frozen=True)
class AtenCall:
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def map(self, change: Callable[[Any], Any]) -> "AtenCall":
        """With every tensor changed, once even if it is given twice."""
        changed = {
            id(tensor): change(tensor) for tensor in {id(t): t for t in self.tensors}.values()
        }
        args, kwargs = tree_map(lambda x: changed.get(id(x), x), (self.args, self.kwargs))
        return AtenCall(self.function, args, kwargs)

    @cached_property
    def is_in_place(self) -> bool:
        name: str = self.function.overloadpacket.__name__
        return name.endswith("_") and not name.endswith("__")

    @cached_property
    def name(self) -> str:
        """Without an in-place op's underscore."""
        name: str = self.function.overloadpacket.__name__
        return name[:-1] if self.is_in_place else name

    @property
    def label(self) -> str:
        """Its name for people: a simulated GPU would not have chosen the CPU's attention."""
        return self.name.replace("_scaled_dot_product_flash_attention_for_cpu", "attention")

    @cached_property
    def named(self) -> dict[str, Any]:
        keys = (argument.name for argument in self.function._schema.arguments)
        return {**dict(zip(keys, self.args, strict=False)), **self.kwargs}

    @cached_property
    def tensors(self) -> list[Any]:
        return list(tensors_in((self.args, self.kwargs)))

    @cached_property
    def written(self) -> list[Any]:
        keys = [a.name for a in self.function._schema.arguments if a.is_write]
        if "batch_norm" in self.name and self.named.get("training"):  # its schema is silent
            keys = ["running_mean", "running_var"]
        return list(tensors_in([self.named.get(key) for key in keys]))

    @cached_property
    def is_bookkeeping(self) -> bool:
        """Whether it makes views or blank memory, and reads no values."""
        if self.function.namespace != "aten":
            return self.function.namespace in ("prim", "profiler")
        is_view = self.function.is_view or torch.Tag.inplace_view in self.function.tags
        return is_view or self.name in BOOKKEEPING

    @cached_property
    def is_random(self) -> bool:
        if "attention" in self.name or "rnn" in self.name:
            return bool(self.named.get("dropout_p") or self.named.get("dropout"))
        return torch.Tag.nondeterministic_seeded in self.function.tags

    @cached_property
    def is_draw(self) -> bool:
        return self.function.namespace == "aten" and self.name in DRAWS

    @cached_property
    def device(self) -> Any:
        """Where it computes. A GPU's calls may have indices and numbers on the CPU."""
        devices = [tensor.device for tensor in self.tensors]
        if not devices or (self.kwargs.get("device") is not None and self.name != "_to_copy"):
            return torch.device(self.kwargs.get("device") or "cpu")
        return next((device for device in devices if device.type != "cpu"), devices[0])

    @cached_property
    def has_floats(self) -> bool:
        return any(tensor.is_floating_point() or tensor.is_complex() for tensor in self.tensors)

    @cached_property
    def rounds(self) -> bool:
        """Whether devices could differ in it, given the same random numbers.

        Ties count. They depend on the tensors' values, so ask before the call runs.
        """
        if self.is_bookkeeping or self.is_draw or self.device.type == "meta":
            return False
        return not is_exact(self)


Handler = Callable[[AtenCall], Any]


class Interception(TorchDispatchMode):
    """Gives every ATen call to a handler, backward ones included."""

    def __init__(self, handle: Handler) -> None:
        super().__init__()
        self.handle = handle

    def __torch_dispatch__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        call = AtenCall(function, args, kwargs or {})
        # Autograd takes composite ops apart, but inference mode goes without it.
        is_composite = function._can_decompose() and not function.has_kernel_for_dispatch_key("CPU")
        if is_composite and call.name not in KEPT_WHOLE:
            with self:
                return function.decompose(*call.args, **call.kwargs)
        return self.handle(call)
