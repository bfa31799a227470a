"""What a thread switches between a call on the CPU and one on the simulated GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch.utils import _python_dispatch

from tenon._torch.interception.aten import Interception
from tenon._torch.interception.routing import GPU_KEY, is_routed_by, set_routed_by


class Routing(NamedTuple):
    """The GPU's routes, and the CPU's autocast, which is the only one that reaches the tensors."""

    is_gpus: bool
    is_autocast: bool
    autocast_dtype: Any

    @staticmethod
    def current() -> "Routing":
        return Routing(is_routed_by(GPU_KEY), *_autocast_of("cpu"))

    @staticmethod
    def of(on_gpu: bool) -> "Routing":
        return Routing(on_gpu, *_autocast_of("cuda" if on_gpu else "cpu"))

    def apply(self) -> None:
        set_routed_by(GPU_KEY, self.is_gpus)
        torch.set_autocast_enabled("cpu", self.is_autocast)
        torch.set_autocast_dtype("cpu", self.autocast_dtype)


def _autocast_of(device: str) -> tuple[bool, Any]:
    return torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)


class Switch:
    """Keeps the interception off the CPU's calls, since any mode changes PyTorch's formulas."""

    def __init__(self, interception: Interception) -> None:
        self._interception = interception

    def call(self, on_gpu: bool, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not on_gpu and not is_routed_by(GPU_KEY) and not self._is_intercepting():
            return function(*args, **kwargs)
        with self.set_to(Routing.of(on_gpu), intercepts=on_gpu):
            return function(*args, **kwargs)

    @contextmanager
    def set_to(self, routing: Routing, intercepts: bool) -> Iterator[None]:
        before, was_intercepting = Routing.current(), self._is_intercepting()
        try:
            routing.apply()
            self._set_intercepting(intercepts)
            yield
        finally:
            self._set_intercepting(was_intercepting)
            before.apply()

    def _is_intercepting(self) -> bool:
        return self._interception in _python_dispatch._get_current_dispatch_mode_stack()

    def _set_intercepting(self, is_on: bool) -> None:
        """It stands for the device, so it lies beneath the script's own modes."""
        if is_on == self._is_intercepting():
            return
        count = torch._C._len_torch_dispatch_stack()
        modes = [_python_dispatch._pop_mode() for _ in range(count)]
        for mode in reversed([*modes, self._interception] if is_on else modes):
            if is_on or mode is not self._interception:
                _python_dispatch._push_mode(mode)
