"""Calls that are intercepted here one by one, but that the real device would not make."""

import enum
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType


class Recurrent(enum.Enum):
    """What a GPU runs in place of the parts that a route has made of a recurrent op."""

    CUDNN_LAYER = enum.auto()
    FUSED_CELL = enum.auto()


enclosing_recurrent: ContextVar[Recurrent | None] = ContextVar("enclosing_recurrent", default=None)


@contextmanager
def as_parts_of(whole: Recurrent) -> Iterator[None]:
    token = enclosing_recurrent.set(whole)
    try:
        yield
    finally:
        enclosing_recurrent.reset(token)


# Whether PyTorch's Python has chosen these calls for CPU tensors, and would choose others on a GPU.
is_cpus_detour: ContextVar[bool] = ContextVar("is_cpus_detour", default=False)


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
