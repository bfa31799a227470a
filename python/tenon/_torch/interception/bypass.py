"""A way past the dispatch mode, which costs each call as much as PyTorch's own work on a small one.

While a quick Interception is a thread's only mode, it stays on the stack, but PyTorch's Python keys
are off and a key of ours, just above them, is on. At that key views fall through at no cost. Every
other op has a kernel there, which takes the quick route or else gives the call to the mode.

Whatever turns the Python keys on again only costs time, since the mode then sees each call itself.
The mode must stay on the stack, since composite ops and derivatives choose their parts by that.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import _C
from torch._functorch.autograd_function import custom_function_call
from torch.utils import _python_dispatch

from tenon._torch.interception.aten import BOOKKEEPING, AtenCall, Interception
from tenon._torch.interception.patch import Patch

_KEY_NAME = "Fake"  # the only key between autograd and the Python key that has no use
_KEY = _C._dispatch_key_parse(_KEY_NAME)
_PYTHON_KEYS = _PYTHON, _SNAPSHOT = _C.DispatchKey.Python, _C.DispatchKey.PythonTLSSnapshot
_FROM_PYTHON_UP = _C._dispatch_keyset_full() - _C._dispatch_keyset_full_after(_PYTHON)
_ABOVE_PYTHON = _FROM_PYTHON_UP.remove(_PYTHON).remove(_SNAPSHOT)
# Later releases of PyTorch use the key, and have moved it. There the mode sees each call.
_IS_KEY_FREE = _ABOVE_PYTHON.has(_KEY) and not _C._dispatch_has_backend_fallback(_KEY)

_include = _C._dispatch_tls_set_dispatch_key_included


@contextmanager
def bypassing() -> Iterator[None]:
    """Enter this before the Interception."""
    if not _IS_KEY_FREE:
        yield
        return
    _KERNELS.keep_up()
    with _PUSH, _POP, _LOOK_UP:
        yield


def _sole_quick_mode() -> Interception | None:
    mode = _C._get_dispatch_stack_at(0) if _C._len_torch_dispatch_stack() == 1 else None
    return mode if isinstance(mode, Interception) and mode.quick else None


def _set_keys(is_bypassed: bool) -> None:
    _include(_KEY, is_bypassed)
    for key in _PYTHON_KEYS:
        _include(key, not is_bypassed and _C._len_torch_dispatch_stack() > 0)


def _change_modes(change: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    result = change(*args, **kwargs)
    # Our key is excluded while a mode or a tensor subclass handles a call.
    is_bypassed = bool(_sole_quick_mode()) and not _C._dispatch_tls_is_dispatch_key_excluded(_KEY)
    if is_bypassed or _C._dispatch_tls_is_dispatch_key_included(_KEY):
        _set_keys(is_bypassed)
    return result


def _kernel_for(name: str) -> Callable[..., Any]:
    kept = None

    def kernel(*args: Any, **kwargs: Any) -> Any:
        nonlocal kept
        function = kept or torch._library.utils.lookup_op(name)
        if not kept and function.namespace == "aten":  # others may be defined anew
            kept = function
        mode = _sole_quick_mode()
        if not mode:
            return _dispatch_to_modes(function, args, kwargs)
        if mode.was_called:  # PyTorch calls it for `detach`, and leaves the Python keys on
            mode.was_called = False
            _set_keys(is_bypassed=True)
        quick: Any = mode.quick
        if (results := quick.compute(function, args, kwargs)) is not NotImplemented:
            return results
        with _C._ExcludeDispatchKeyGuard(_FROM_PYTHON_UP):
            if (results := quick.run(function, args, kwargs)) is not NotImplemented:
                return results
        return _give_to(mode, AtenCall(function, args, kwargs))

    return kernel


def _give_to(mode: Interception, call: AtenCall) -> Any:
    """As pythonFallback does, in ATen's core/PythonFallbackKernel.cpp."""
    has_subclass = any(_C._dispatch_keys(tensor).has(_PYTHON) for tensor in call.tensors)
    if has_subclass or _C._dispatch_tls_is_dispatch_key_excluded(_PYTHON):
        return _dispatch_to_modes(call.function, call.args, call.kwargs)
    with _C._PreserveDispatchKeyGuard(), _C._ExcludeDispatchKeyGuard(_ABOVE_PYTHON):
        _C._pop_torch_dispatch_stack(None)
        try:
            return mode.take(call)
        finally:
            _C._push_on_torch_dispatch_stack(mode)


def _dispatch_to_modes(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with _C._PreserveDispatchKeyGuard(), _C.DisableTorchFunction():
        _set_keys(is_bypassed=False)
        with _C._ExcludeDispatchKeyGuard(_ABOVE_PYTHON):
            return function(*args, **kwargs)


def _falls_through(name: str) -> bool:
    """Whether the op computes nothing, unless through other ops, which then come here."""
    op, _, overload = name.partition(".")
    namespace, _, base = op.partition("::")
    if namespace != "aten":
        return False
    aliases = [argument.alias_info for argument in _C._get_schema(op, overload).arguments[:1]]
    is_view = any(alias and not alias.is_write for alias in aliases)
    return is_view or base.removesuffix("_") in BOOKKEEPING or name == "aten::cat"


class _Kernels:
    """One for each op, since PyTorch cannot call a fallback in Python while a mode is on.

    The key has no fallback at all, so an op that was overlooked raises an error.
    """

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._libraries: dict[str, Any] = {}  # the registrations last as long as these do
        self._sources: tuple[int, ...] = ()
        self._lock = threading.RLock()

    def keep_up(self) -> None:
        """Listing the ops takes milliseconds, so it waits for a sign of new ones."""
        sources = len(sys.modules), len(torch.ops.loaded_libraries), len(torch.library._defs)
        if sources != self._sources:
            self.add_new_ops()
            self._sources = sources

    def add_new_ops(self) -> None:
        with self._lock:
            for name in set(_C._dispatch_get_all_op_names()) - self.names:
                namespace = name.partition("::")[0]
                if namespace not in self._libraries:
                    self._libraries[namespace] = torch.library.Library(namespace, "IMPL", _KEY_NAME)
                kernel = _FALLTHROUGH if _falls_through(name) else _kernel_for(name)
                self._libraries[namespace].impl(name, kernel)
                self.names.add(name)


def _look_up(look_up: Callable[..., Any], op: str, module: str) -> Any:
    """Python asks for each op before its first call, which may follow a definition in the block."""
    packet, overloads = look_up(op, module)
    names = {f"{op}.{overload}".rstrip(".") for overload in overloads or ()}
    if not op.startswith("aten::") and not names <= _KERNELS.names:
        _KERNELS.add_new_ops()
    return packet, overloads


_FALLTHROUGH = torch.library.fallthrough_kernel
_KERNELS = _Kernels()
_PUSH = Patch(_python_dispatch, "_push_mode", _change_modes)
_POP = Patch(_python_dispatch, "_pop_mode", _change_modes)
_LOOK_UP = Patch(torch._ops, "_get_packet", _look_up)
if _IS_KEY_FREE:
    custom_function_call.fallthrough(_KEY)
