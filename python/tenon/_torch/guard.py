"""Leaves a model as it was found."""

import random
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from tenon._torch.aten import AtenCall, Handler, is_plain, tensors_in


def remember_random_state() -> Callable[[], None]:
    """Returns what brings every global generator back to where it is now."""
    states = [(torch.set_rng_state, torch.get_rng_state()), (random.setstate, random.getstate())]
    if torch.cuda.is_initialized():
        states.append((torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all()))
    if numpy := sys.modules.get("numpy"):
        states.append((numpy.random.set_state, numpy.random.get_state()))

    def restore() -> None:
        for assign, state in states:
            assign(state)

    return restore


class Guard(ExitStack):
    """Undoes writes to memory that was there before, and changes to gradients, modules' attributes
    and generators. Only what is about to change is copied."""

    def __init__(self) -> None:
        super().__init__()
        self.leaves: list[tuple[Any, Any]] = []
        self._known = WeakIdKeyDictionary()

    def __enter__(self) -> "Guard":
        self.callback(remember_random_state())
        self.callback(register_module_forward_pre_hook(self._protect_module).remove)
        return self

    def around(self, handle: Handler) -> Handler:
        def guarded(call: AtenCall) -> Any:
            self._protect(call)
            results = handle(call)
            if not call.written and not call.function.is_view and call.name != "_unsafe_view":
                for tensor in filter(is_plain, tensors_in(results)):
                    self._known[tensor.untyped_storage()] = True
            return results

        return guarded

    def gradients(self) -> list[Any]:
        """Those that have been set or added to."""
        return [
            leaf.grad
            for leaf, before in self.leaves
            if leaf.grad is not None
            and is_plain(leaf.grad)
            and (leaf.grad is not before or leaf.grad.untyped_storage() in self._known)
        ]

    def _is_new(self, thing: Any) -> bool:
        is_new = thing not in self._known
        self._known[thing] = True
        return is_new

    def _protect(self, call: AtenCall) -> None:
        for tensor in call.tensors:
            if tensor.requires_grad and tensor.is_leaf and not tensor._is_view():
                self._protect_gradient(tensor)
        for tensor in filter(is_plain, call.written):
            storage = tensor.untyped_storage()
            if not call.is_bookkeeping and self._is_new(storage):
                self.callback(storage.copy_, storage.clone())
        generator = call.named.get("generator")
        if generator is not None:
            self.callback(generator.set_state, generator.get_state())

    def _protect_gradient(self, leaf: Any) -> None:
        if self._is_new(leaf):
            self.leaves.append((leaf, leaf.grad))
            self.callback(setattr, leaf, "grad", leaf.grad)

    def _protect_module(self, module: Any, args: Any) -> None:
        if self._is_new(module):
            for table in (module.__dict__, module._buffers, module._parameters):
                self.callback(table.update, dict(table))
                self.callback(table.clear)
