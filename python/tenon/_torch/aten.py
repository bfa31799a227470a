"""PyTorch's ATen calls: catching them, and telling what kind each is."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

# PyTorch's CPU builds these from other ops, where a GPU has one kernel.
KEPT_WHOLE = frozenset({"rms_norm", "softmax", "log_softmax"})

# These move, select, compare or correctly round values, and are the same on every device.
UNROUNDED = frozenset(
    """abs all amax amin any argmax argmin cat ceil clamp clamp_max clamp_min clone constant_pad_nd
    copy embedding eq equal fill flip floor full_like gather ge gt hardtanh hardtanh_backward index
    index_select isinf isnan isneginf isposinf le logical_and logical_not logical_or lt masked_fill
    masked_select max max_pool2d_with_indices maximum min minimum ne neg new_full new_ones new_zeros
    nonzero ones_like relu repeat roll round select_backward sign slice_backward sort stack
    threshold threshold_backward topk tril triu trunc where zero zeros_like _local_scalar_dense
    """.split()  # noqa: SIM905
)

# Among those, the ones in which devices may differ over a zero's sign or a NaN's bits.
CHOOSE_ZEROS = frozenset({"abs", "amax", "amin", "clamp", "maximum", "minimum", "neg", "relu"})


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
        names = (argument.name for argument in self.function._schema.arguments)
        return {**dict(zip(names, self.args, strict=False)), **self.kwargs}

    @cached_property
    def tensors(self) -> list[Any]:
        return list(tensors_in((self.args, self.kwargs)))

    @cached_property
    def written(self) -> list[Any]:
        names = [a.name for a in self.function._schema.arguments if a.is_write]
        if "batch_norm" in self.name and self.named.get("training"):  # its schema is silent
            names = ["running_mean", "running_var"]
        return list(tensors_in([self.named.get(name) for name in names]))

    @cached_property
    def is_bookkeeping(self) -> bool:
        """Whether it makes views or blank memory, and reads no values."""
        is_view = self.function.is_view or torch.Tag.inplace_view in self.function.tags
        return is_view or "empty" in self.name or self.name == "_unsafe_view"

    @cached_property
    def is_random(self) -> bool:
        may_be = torch.Tag.nondeterministic_seeded in self.function.tags
        return may_be and not ("attention" in self.name and not self.named.get("dropout_p"))

    @cached_property
    def has_floats(self) -> bool:
        return any(tensor.is_floating_point() or tensor.is_complex() for tensor in self.tensors)

    @cached_property
    def rounds(self) -> bool:
        """Whether devices could differ in it."""
        if self.name == "_to_copy":
            source, target = self.args[0].dtype, self.kwargs.get("dtype") or self.args[0].dtype
            to_integer = not target.is_floating_point and target != torch.bool
            return self.has_floats and (to_integer or source.itemsize > 2 * target.itemsize > 2)
        passes_values = self.is_bookkeeping or self.is_random or self.name in UNROUNDED
        return self.has_floats and not passes_values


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
