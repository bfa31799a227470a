"""Wrapping another library's function for as long as any thread needs it."""

import threading
from collections.abc import Callable
from functools import partial, wraps
from typing import Any


class Patch:
    """While it is entered, `owner.name(...)` calls `wrapper(original, ...)`.

    Every thread sees the wrapper, so it must change nothing for a thread that is in no block.
    """

    def __init__(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        self._owner, self._name, self._wrapper = owner, name, wrapper
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._original = getattr(self._owner, self._name)
                call = partial(self._wrapper, self._original)
                self._installed = wraps(self._original)(lambda *args, **kw: call(*args, **kw))
                # TorchScript compiles the original in its place.
                vars(self._installed)["__prepare_scriptable__"] = lambda: self._original
                setattr(self._owner, self._name, self._installed)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users and getattr(self._owner, self._name) is self._installed:
                setattr(self._owner, self._name, self._original)
