"""Which module a call belongs to, going forward and backward."""

import bisect
import threading
from collections import defaultdict
from contextlib import ExitStack
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from tenon._torch.subjects.following import is_followed


class ModulePaths(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._names: dict[int, str] = {}
        self._stacks: dict[int, list[str]] = defaultdict(list)  # by thread
        # Autograd numbers its nodes as it makes them, so each path owns ranges of numbers.
        self._starts, self._owners = [-1], [""]

    def __enter__(self) -> "ModulePaths":
        self.callback(register_module_forward_pre_hook(self._enter).remove)
        self.callback(register_module_forward_hook(self._leave, always_call=True).remove)
        return self

    @property
    def _stack(self) -> list[str]:
        return self._stacks[threading.get_ident()]

    def current(self) -> tuple[str, bool]:
        """The path, and whether this is the backward pass."""
        node = torch._C._current_autograd_node()
        if node is None or self._stack:
            return self._stack[-1] if self._stack else "", node is not None
        return self._owners[bisect.bisect_right(self._starts, node._sequence_nr()) - 1], True

    def _enter(self, module: Any, args: Any) -> None:
        if not is_followed():
            return
        if id(module) not in self._names:
            # The first root goes unnamed, as in its state_dict.
            outer = [self._stack[-1]] if self._stack and self._stack[-1] else []
            prefix = ".".join([*outer, type(module).__name__]) if self._names else ""
            for name, inner in module.named_modules(prefix=prefix):
                self._names.setdefault(id(inner), name)
        self._stack.append(self._names[id(module)])
        self._mark()

    def _leave(self, module: Any, args: Any, output: Any) -> None:
        if is_followed():
            self._stack.pop()
            self._mark()

    def _mark(self) -> None:
        self._starts.append(torch.autograd._get_sequence_nr())
        self._owners.append(self._stack[-1] if self._stack else "")
