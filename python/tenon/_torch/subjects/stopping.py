"""Ending a model's run from inside one of its calls."""

import threading
from typing import Any

from tenon._torch.interception.aten import AtenCall, Handler


class Stop(BaseException):
    """Raised by a handler, it ends the run, past any `except Exception` of the model's."""


class Stopping:
    """A handler that passes calls on until one raises Stop, and a block that this ends quietly."""

    def __init__(self, handle: Handler) -> None:
        self.is_stopped = False
        self._handle, self._thread, self._has_raised = handle, threading.get_ident(), False

    def __call__(self, call: AtenCall) -> Any:
        try:
            if not self.is_stopped:
                return self._handle(call)
        except Stop:
            self.is_stopped = True
        if self._has_raised or threading.get_ident() != self._thread:  # a worker must not die of it
            return call.run()
        self._has_raised = True
        raise Stop

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        # TorchScript turns any exception into a RuntimeError.
        return self._has_raised and isinstance(error, Stop | RuntimeError)
