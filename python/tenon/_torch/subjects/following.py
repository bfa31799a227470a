"""Following a model's ATen calls, also into the threads that it starts."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from tenon._side import Side
from tenon._torch.blocks.takeover import enter_side
from tenon._torch.interception.aten import AtenCall, Handler, Interception
from tenon._torch.interception.routing import Watch
from tenon._torch.interception.threads import passed_to_threads


@contextmanager
def following(side: Side, handle: Handler) -> Iterator[Watch]:
    """The handler gets one call at a time, and none from a thread that outlives the block."""
    lock, is_open = threading.RLock(), True

    def in_turn(call: AtenCall) -> Any:
        with lock:
            return handle(call) if is_open else call.run()

    @contextmanager
    def in_this_thread() -> Iterator[Watch]:
        with ExitStack() as stack:
            enter_side(stack, side)
            is_routed = side.is_reproducible or side.is_simulated
            watch = stack.enter_context(Watch()) if is_routed else Watch()
            stack.enter_context(Interception(in_turn))
            stack.enter_context(passed_to_threads(in_this_thread))
            yield watch

    try:
        with in_this_thread() as watch:
            yield watch
    finally:
        with lock:
            is_open = False


def is_followed() -> bool:
    """PyTorch's global hooks on modules also fire in threads that are busy with other models."""
    return any(isinstance(mode, Interception) for mode in _get_current_dispatch_mode_stack())
