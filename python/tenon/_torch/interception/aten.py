"""PyTorch's ATen calls: catching them, and telling what kind each is."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, cached_property
from typing import Any

import torch
from torch._dynamo import eval_frame
from torch._ops import HigherOrderOperator
from torch.utils import _python_dispatch
from torch.utils._pytree import tree_map

from tenon._core import Error
from tenon._torch.interception.control_flow import run_higher_order_op
from tenon._torch.interception.exactness import is_exact, names
from tenon._torch.interception.patch import Patch

# PyTorch's CPU builds these from other ops, where a GPU has one kernel.
KEPT_WHOLE = frozenset({"rms_norm", "softmax", "log_softmax"})
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_passing_whole: ContextVar[Any] = ContextVar("passing_whole", default=None)

# These read or change what describes a tensor, or allocate one.
BOOKKEEPING = names(
    """dense_dim dim empty empty_like empty_permuted empty_strided is_coalesced is_contiguous
    is_non_overlapping_and_dense is_pinned is_same_size is_set_to is_strides_like_format new_empty
    new_empty_strided numel record_stream resize resize_as set size sparse_dim storage_offset stride
    sym_is_contiguous sym_numel sym_size sym_storage_offset sym_stride _fused_sdp_choice
    _has_same_storage_numel _unsafe_view"""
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
    return tensor.layout == torch.strided and not special and not tensor._is_zerotensor()


@dataclass(frozen=True)
class AtenCall:
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def run_in_parts(self) -> Any:
        """Runs a composite op's C++ definition, as autograd does."""
        return self.function._op_dk(COMPOSITE, *self.args, **self.kwargs)

    def run_whole(self) -> Any:
        """Runs a composite op so that it is intercepted in one piece, and records no gradient."""
        token = _passing_whole.set(self.function)
        try:
            with torch._C._AutoDispatchBelowAutograd():
                return self.run()
        finally:
            _passing_whole.reset(token)

    def having(self, /, **changes: Any) -> "AtenCall":
        keys = (argument.name for argument in self.function._schema.arguments)
        args = tuple(changes.pop(key, value) for value, key in zip(self.args, keys, strict=False))
        return AtenCall(self.function, args, {**self.kwargs, **changes})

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
    def outs(self) -> dict[str, Any]:
        """The tensors that an `out=` variant is to put its results in."""
        return {a.name: self.named[a.name] for a in self.function._schema.arguments if a.is_out}

    @cached_property
    def is_bookkeeping(self) -> bool:
        """Whether it makes views or blank memory, and reads no values."""
        if self.function.namespace != "aten":
            return self.function.namespace in ("prim", "profiler")
        is_view = self.function.is_view or torch.Tag.inplace_view in self.function.tags
        return is_view or self.name in BOOKKEEPING

    @cached_property
    def is_recurrent(self) -> bool:
        return "rnn" in self.name or self.name in ("lstm", "gru")

    @cached_property
    def is_random(self) -> bool:
        if "attention" in self.name:
            return bool(self.named.get("dropout_p"))
        if self.is_recurrent:
            return bool(self.named.get("dropout") and self.named.get("train"))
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


class Interception(_python_dispatch.TorchDispatchMode):
    """Gives every ATen call of this thread to a handler, backward ones included.

    Compiled and scripted code runs op by op meanwhile, since a fused kernel makes no ATen calls.
    """

    supports_higher_order_operators = True

    def __init__(self, handle: Handler) -> None:
        super().__init__()
        self.handle = handle
        self._undo = ExitStack()

    # The base class's pair also saves and restores globals, which overlapping threads corrupt.
    def __enter__(self) -> "Interception":
        self._undo.enter_context(_EAGER_COMPILATION)
        self._undo.enter_context(torch.jit.optimized_execution(False))
        _python_dispatch._push_mode(self)
        return self

    def __exit__(self, *error: object) -> None:
        _python_dispatch._pop_mode()
        self._undo.close()

    def __torch_dispatch__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if isinstance(function, HigherOrderOperator):
            if torch.is_grad_enabled() and function.name() in ("cond", "while_loop"):
                raise Error(f"Tenon can follow {function.name()} here only under torch.no_grad()")
            return self._intercepting(lambda: run_higher_order_op(function, *args))
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # a tensor subclass first turns it into calls on plain tensors
        call = AtenCall(function, args, kwargs or {})
        # Autograd takes composite ops apart, but inference mode goes without it.
        is_whole = call.name in KEPT_WHOLE or function is _passing_whole.get()
        if not is_whole and _is_composite(function) and not any(t.is_nested for t in call.tensors):
            return self._intercepting(call.run_in_parts)
        return self.handle(call)

    def _intercepting(self, work: Callable[[], Any]) -> Any:
        """PyTorch sets a mode aside while the mode handles a call."""
        _python_dispatch._push_mode(self)
        try:
            return work()
        finally:
            _python_dispatch._pop_mode()


@cache
def _is_composite(function: Any) -> bool:
    name, has_kernel = function.name(), torch._C._dispatch_has_kernel_for_dispatch_key
    is_known = torch._C._dispatch_has_kernel(name)
    return is_known and has_kernel(name, COMPOSITE) and not has_kernel(name, "CPU")


def _unless_intercepted(choose_compiler: Callable[[Any], Any], compiler: Any) -> Any:
    """Left to itself, Dynamo would skip an intercepted function then and ever after."""
    modes = _python_dispatch._get_current_dispatch_mode_stack()
    is_intercepted = any(isinstance(mode, Interception) for mode in modes)
    return None if is_intercepted else choose_compiler(compiler)


_EAGER_COMPILATION = Patch(eval_frame, "_callback_from_stance", _unless_intercepted)
