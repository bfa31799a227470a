"""Calls that are intercepted here one by one, but that the real device would not make."""

import sys
from types import FrameType
from typing import Any

from torch.overrides import TorchFunctionMode

RECURRENT = frozenset({"gru", "gru_cell", "lstm", "lstm_cell", "rnn_relu", "rnn_tanh"})


class RecurrentLayers(TorchFunctionMode):
    """Tells when one is running. A CPU takes it apart, where a GPU calls cuDNN or a fused cell."""

    def __init__(self) -> None:
        super().__init__()
        self.is_inside = False

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        self.is_inside = getattr(function, "__name__", "") in RECURRENT
        try:
            return function(*args, **(kwargs or {}))
        finally:
            self.is_inside = False


def is_inside_compiled_code() -> bool:
    """Whether torch.compile would be running the caller, were it not being intercepted."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_back:
        # torch.cond and its kin call torch.compile only to trace their operands.
        if frame.f_code.co_name == "compile_wrapper" and not _is_of_higher_order_op(frame.f_back):
            return True
        frame = frame.f_back
    return False


def _is_of_higher_order_op(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("torch._higher_order_ops")
