"""Steering PyTorch's ops above autograd, where it chooses among ways of computing them.

A route is a kernel at a dispatch key that PyTorch leaves unused, and that only threads inside a
block turn on. Unlike a TorchFunctionMode, such a kernel also sees the calls that C++, TorchScript
and the backward pass make, so a checkpointed function takes the same route when it is recomputed.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import _C
from torch._decomp import decompositions
from torch._functorch.autograd_function import custom_function_call
from torch._ops import HigherOrderOperator
from torch.autograd import forward_ad
from torch.nn.attention.bias import CausalBias, CausalVariant
from torch.overrides import TorchFunctionMode

from tenon._torch.interception.aten import AtenCall, Interception
from tenon._torch.interception.control_flow import run_higher_order_op
from tenon._torch.interception.patch import Patch
from tenon._torch.interception.unseen import is_cpus_detour

Route = Callable[[AtenCall], Any]

GPU_KEY, PORTABLE_KEY = "TESTING_ONLY_GenericMode", "TESTING_ONLY_GenericWrapper"
INVARIANT_KEY = "DeferredInit"  # which is on beside PORTABLE_KEY, and comes after it
KEY_NAMES = GPU_KEY, PORTABLE_KEY, INVARIANT_KEY
_KEYS = {name: torch._C._dispatch_key_parse(name) for name in KEY_NAMES}
_ALL_KEYS = (
    torch._C.DispatchKeySet(_KEYS[GPU_KEY]).add(_KEYS[PORTABLE_KEY]).add(_KEYS[INVARIANT_KEY])
)


def without_routes() -> Any:
    return torch._C._ExcludeDispatchKeyGuard(_ALL_KEYS)


def is_routed_by(key: str) -> bool:
    """Whether the table with this key is in force in this thread."""
    return bool(torch._C._dispatch_tls_is_dispatch_key_included(_KEYS[key]))


def set_routed_by(key: str, is_on: bool) -> None:
    torch._C._dispatch_tls_set_dispatch_key_included(_KEYS[key], is_on)


def unrouted(call: AtenCall) -> Any:
    """Runs the call as PyTorch would."""
    with without_routes():
        return call.run()


@dataclass(frozen=True)
class Direct:
    """A route that comes to Tenon's op of the same name, if there is nothing to cast, record or
    transform, and if `applies` to the call's first argument. Such a call skips the route."""

    route: Route
    applies: Callable[[Any], bool] | None = None
    records_as_usual: Callable[[Any], bool] | None = None
    """Whether, with this first argument and nothing to cast or transform, the route would leave a
    call that autograd records to PyTorch. Such a call skips the route too."""

    def __call__(self, call: AtenCall) -> Any:
        return self.route(call)


class RouteTable:
    def __init__(
        self, key: str, routes: Mapping[Any, Route], base: "RouteTable | None" = None
    ) -> None:
        """The routes of `base` are in force whenever these are."""
        self._keys: list[str] = [*base._keys, key] if base else [key]
        # The registrations last as long as these do.
        self._ops, self._others = (torch.library.Library(x, "IMPL", key) for x in ("aten", "_"))
        self._others.fallback(torch.library.fallthrough_kernel)
        # torch.func runs an autograd.Function through this op, which Python dispatches.
        custom_function_call.fallthrough(_KEYS[key])
        for op, route in routes.items():
            if isinstance(route, Direct):
                self._ops.impl(op, _kernel_of_direct(route, op))
            else:
                self._ops.impl(op, partial(_take_route, route, op))

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """In this thread, and in place of an enclosing block's table."""
        before = list(filter(is_routed_by, KEY_NAMES))
        _turn_on(self._keys)
        try:
            with (
                _HIGHER_ORDER_OPS,
                _FAST_PATHS,
                _FUSED_ATTENTION,
                _FUSED_ENCODER_LAYER,
                _INDEXED_RESIZE,
                CAUSAL_BIAS,
            ):
                yield
        finally:
            _turn_on(before)


def _take_route(route: Route, op: Any, /, *args: Any, **kwargs: Any) -> Any:
    call = AtenCall(op, args, kwargs)
    with torch._C.DisableTorchFunction():  # a mode may be in force in a backward pass
        is_strided = all(x.layout == torch.strided and not x.is_nested for x in call.tensors)
        return route(call) if is_strided else unrouted(call)


def _kernel_of_direct(route: Direct, op: Any) -> Callable[..., Any]:
    """Most of a model's calls come here, so it is one function with no helpers."""
    applies, records_as_usual = route.applies, route.records_as_usual

    def kernel(*args: Any, **kwargs: Any) -> Any:
        depth = _C._len_torch_dispatch_stack()
        mode = _C._get_dispatch_stack_at(depth - 1) if depth else None
        if (
            isinstance(mode, Interception)
            and mode.quick
            and not _C._is_any_autocast_enabled()
            and not _C._are_functorch_transforms_active()
            and not _C._is_tracing()
            and forward_ad._current_level < 0
        ):
            if _C.is_grad_enabled() and _C._any_requires_grad(*args, **kwargs):
                with _C.DisableTorchFunction(), without_routes():
                    if records_as_usual and records_as_usual(args[0]):
                        return op._op(*args, **kwargs)
            elif (applies is None or applies(args[0])) and (
                results := mode.quick.compute(op, args, kwargs)
            ) is not NotImplemented:
                return results
        return _take_route(route, op, *args, **kwargs)

    return kernel


def _turn_on(names: list[str]) -> None:
    for name in KEY_NAMES:
        set_routed_by(name, name in names)


class Watch(TorchFunctionMode):
    """Notes autocast, and runs control flow before autograd would trace it.

    It slows every call of PyTorch's, so `portable` and `invariant` have patches in its place.
    """

    def __init__(self) -> None:
        super().__init__()
        self.saw_autocast = False

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        self.saw_autocast |= torch.is_autocast_enabled("cpu")
        # The abstract class's own isinstance would take longer than many a call.
        if HigherOrderOperator in type(function).__mro__ and function is not custom_function_call:
            with self:
                return run_higher_order_op(function, *args)
        return function(*args, **(kwargs or {}))


def _call_unwatched(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Any mode keeps these layers off their fused paths, which a GPU takes without autocast."""
    is_as_on_gpu = torch._C._dispatch_tls_is_dispatch_key_included(_KEYS[GPU_KEY])
    is_watched = isinstance(torch.overrides._get_current_function_mode(), Watch)
    if not is_as_on_gpu or not is_watched or torch.is_autocast_enabled("cpu"):
        return call(*args, **kwargs)
    with torch.overrides._pop_mode_temporarily():
        return call(*args, **kwargs)


def _call_higher_order_op(call: Callable[..., Any], op: Any, /, *args: Any, **kwargs: Any) -> Any:
    if is_routed_by(PORTABLE_KEY) and op is not custom_function_call:
        return run_higher_order_op(op, *args)
    return call(op, *args, **kwargs)


def _allows_fast_paths(ask: Callable[[], bool]) -> bool:
    """Portable transformer layers are built from their parts."""
    return ask() and not is_routed_by(PORTABLE_KEY)


def _resize_portably(by_indexing: Callable[..., Any], image: Any, *args: Any) -> Any:
    """`interpolate` turns to indexing in deterministic mode, but only on a GPU."""
    op = {4: torch.ops.aten.upsample_bilinear2d, 5: torch.ops.aten.upsample_trilinear3d}
    if not is_routed_by(PORTABLE_KEY) or image.dim() not in op:
        return by_indexing(image, *args)
    return op[image.dim()].vec(image, *args)


def _note_detour(attend: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """For a lower-right causal bias, a GPU has kernels of its own where a CPU makes a mask."""
    bias = kwargs["attn_mask"] if "attn_mask" in kwargs else args[3]
    is_shifted = bias.variant == CausalVariant.LOWER_RIGHT and bias.seq_len_q != bias.seq_len_kv
    token = is_cpus_detour.set(is_shifted and is_routed_by(GPU_KEY))
    try:
        return attend(*args, **kwargs)
    finally:
        is_cpus_detour.reset(token)


CAUSAL_BIAS = Patch(CausalBias, "_dispatch", _note_detour)
_HIGHER_ORDER_OPS = Patch(HigherOrderOperator, "__call__", _call_higher_order_op)
_FAST_PATHS = Patch(torch.backends.mha, "get_fastpath_enabled", _allows_fast_paths)
_INDEXED_RESIZE = Patch(decompositions, "_upsample_linear_vec", _resize_portably)
_FUSED_ATTENTION = Patch(torch.nn.MultiheadAttention, "__call__", _call_unwatched)
_FUSED_ENCODER_LAYER = Patch(torch.nn.TransformerEncoderLayer, "__call__", _call_unwatched)
