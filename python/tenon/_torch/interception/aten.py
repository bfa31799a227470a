"""PyTorch's ATen calls: catching them, and telling what kind each is."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, cached_property
from typing import Any

import torch
from torch._dynamo import eval_frame
from torch._dynamo.types import FrameAction, FrameExecStrategy
from torch._ops import OpOverload
from torch.utils import _python_dispatch
from torch.utils._pytree import tree_map

from tenon._core import Error, QuickRoute
from tenon._torch.interception.control_flow import run_higher_order_op
from tenon._torch.interception.exactness import is_exact, names
from tenon._torch.interception.patch import Patch

# PyTorch's CPU builds these from other ops, where a GPU has one kernel.
KEPT_WHOLE = frozenset({"rms_norm", "softmax", "log_softmax"})
META = torch.device("meta")
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_FUSED_ATTENTION = re.compile(r"_scaled_dot_product_(flash|efficient|cudnn)_attention(_for_cpu)?")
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


class Overload:
    """What all calls of an op's overload share."""

    def __init__(self, function: Any) -> None:
        name: str = function.overloadpacket.__name__
        arguments = function._schema.arguments
        self.is_in_place = name.endswith("_") and not name.endswith("__")
        self.name = name[:-1] if self.is_in_place else name
        self.is_aten: bool = function.namespace == "aten"
        self.is_tenons: bool = function.namespace == "tenon"
        """Whether it is one of Tenon's ops, declared to PyTorch because ATen has none like it."""
        self.keys = [argument.name for argument in arguments]
        self.written_keys = [argument.name for argument in arguments if argument.is_write]
        self.out_keys = [argument.name for argument in arguments if argument.is_out]
        self.result_count = len(function._schema.returns)
        self.is_seeded: bool = torch.Tag.nondeterministic_seeded in function.tags
        self.is_recurrent = "rnn" in self.name or self.name in ("lstm", "gru")
        self.is_draw = self.is_aten and self.name in DRAWS
        is_view = function.is_view or torch.Tag.inplace_view in function.tags
        self.is_bookkeeping: bool = (
            is_view or self.name in BOOKKEEPING
            if self.is_aten
            else function.namespace in ("prim", "profiler") or _is_query(function._schema)
        )


def _is_query(schema: Any) -> bool:
    """torchaudio and torchvision ask for their CUDA version with such an op, on being imported."""
    kinds = {str(result.type) for result in schema.returns}
    return not schema.arguments and bool(kinds) and kinds <= {"int", "Optional[int]", "bool", "str"}


_overload_of = cache(Overload)


@dataclass
class AtenCall:
    """A model makes thousands of these for each token, so they look nothing up twice."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __post_init__(self) -> None:
        self.overload = overload = _overload_of(self.function)
        self.name = overload.name
        """Without an in-place op's underscore."""
        self.is_in_place = overload.is_in_place
        self.is_bookkeeping = overload.is_bookkeeping
        """Whether it makes views or blank memory, and reads no values."""
        self.is_recurrent = overload.is_recurrent
        self.is_draw = overload.is_draw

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
        given = zip(self.overload.keys, self.args, strict=False)
        args = tuple(changes.pop(key, value) for key, value in given)
        return AtenCall(self.function, args, {**self.kwargs, **changes})

    def map(self, change: Callable[[Any], Any]) -> "AtenCall":
        """With every tensor changed, once even if it is given twice."""
        changed = {
            id(tensor): change(tensor) for tensor in {id(t): t for t in self.tensors}.values()
        }
        args, kwargs = tree_map(lambda x: changed.get(id(x), x), (self.args, self.kwargs))
        return AtenCall(self.function, args, kwargs)

    @property
    def label(self) -> str:
        """Its name for people, which for attention is the same on every device."""
        return _FUSED_ATTENTION.sub("attention", self.name)

    @cached_property
    def named(self) -> dict[str, Any]:
        return dict(zip(self.overload.keys, self.args, strict=False), **self.kwargs)

    @cached_property
    def tensors(self) -> list[Any]:
        found = []
        for value in (*self.args, *self.kwargs.values()):
            if isinstance(value, torch.Tensor):
                found.append(value)
            elif isinstance(value, list) and all(isinstance(x, torch.Tensor) for x in value):
                found += value
            elif isinstance(value, list | tuple | dict):
                found += tensors_in(value)
        return found

    @cached_property
    def written(self) -> list[Any]:
        keys = self.overload.written_keys
        if "batch_norm" in self.name and self.named.get("training"):  # its schema is silent
            keys = ["running_mean", "running_var"]
        return list(tensors_in([self.named.get(key) for key in keys]))

    @property
    def outs(self) -> dict[str, Any]:
        """The tensors that an `out=` variant is to put its results in."""
        return {key: self.named[key] for key in self.overload.out_keys}

    @property
    def is_random(self) -> bool:
        if "attention" in self.name:
            return bool(self.named.get("dropout_p"))
        if self.is_recurrent:
            return bool(self.named.get("dropout") and self.named.get("train"))
        return self.overload.is_seeded

    @cached_property
    def device(self) -> Any:
        """Where it computes. A GPU's calls may have indices and numbers on the CPU."""
        if not self.tensors or (self.kwargs.get("device") is not None and self.name != "_to_copy"):
            return torch.device(self.kwargs.get("device") or "cpu")
        for tensor in self.tensors:
            if not tensor.is_cpu:
                return tensor.device
        return self.tensors[0].device

    @cached_property
    def has_floats(self) -> bool:
        return any(x.is_floating_point() or x.is_complex() for x in self.tensors)

    @cached_property
    def rounds(self) -> bool:
        """Whether devices could differ in it, given the same random numbers.

        Ties count. They depend on the tensors' values, so ask before the call runs.
        """
        if self.is_bookkeeping or self.is_draw or self.device == META:
            return False
        return not is_exact(self)


Handler = Callable[[AtenCall], Any]
_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__


class Interception(_python_dispatch.TorchDispatchMode):
    """Gives every ATen call of this thread to a handler, backward ones included.

    Compiled and scripted code runs op by op meanwhile, since a fused kernel makes no ATen calls.
    """

    supports_higher_order_operators = True

    def __init__(self, handle: Handler, quick: QuickRoute | None = None) -> None:
        super().__init__()
        self.handle, self.quick = handle, quick
        self.was_called = False
        """By PyTorch, since bypass.py last looked."""
        self._undo = ExitStack()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Its wrapper would slow every call. The end of this file tells Dynamo the same once."""
        return False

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
        self.was_called = True
        if not isinstance(function, OpOverload):  # a higher-order op
            if torch.is_grad_enabled() and function.name() in ("cond", "while_loop"):
                raise Error(f"Tenon can follow {function.name()} here only under torch.no_grad()")
            return self._intercepting(lambda: run_higher_order_op(function, *args))
        if types and any(kind.__torch_dispatch__ is not _PLAIN_DISPATCH for kind in types):
            return NotImplemented  # a tensor subclass first turns it into calls on plain tensors
        kwargs = kwargs or {}
        if self.quick and (results := self.quick.run(function, args, kwargs)) is not NotImplemented:
            return results
        return self.take(AtenCall(function, args, kwargs))

    def take(self, call: AtenCall) -> Any:
        """For a call on plain tensors, while this mode is set aside."""
        # Autograd takes composite ops apart, but inference mode goes without it.
        if is_composite(call.function) and not _stays_whole(call):
            return self._intercepting(call.run_in_parts)
        return self.handle(call)

    def _intercepting(self, work: Callable[[], Any]) -> Any:
        """PyTorch sets a mode aside while the mode handles a call."""
        _python_dispatch._push_mode(self)
        try:
            return work()
        finally:
            _python_dispatch._pop_mode()


def _stays_whole(call: AtenCall) -> bool:
    is_wanted_whole = call.name in KEPT_WHOLE or call.function is _passing_whole.get()
    return is_wanted_whole or any(tensor.is_nested for tensor in call.tensors)


@cache
def is_composite(function: Any) -> bool:
    name, has_kernel = function.name(), torch._C._dispatch_has_kernel_for_dispatch_key
    is_known = torch._C._dispatch_has_kernel(name)
    return is_known and has_kernel(name, COMPOSITE) and not has_kernel(name, "CPU")


def _unless_intercepted(choose_compiler: Callable[[Any], Any], compiler: Any) -> Any:
    """Left to itself, Dynamo would skip an intercepted function then and ever after."""
    modes = _python_dispatch._get_current_dispatch_mode_stack()
    is_intercepted = any(isinstance(mode, Interception) for mode in modes)
    return None if is_intercepted else choose_compiler(compiler)


_EAGER_COMPILATION = Patch(eval_frame, "_callback_from_stance", _unless_intercepted)
eval_frame.set_code_exec_strategy(
    Interception.__torch_dispatch__.__code__, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)
)
