"""Leaves a model, its arguments and the process as they were found."""

import warnings
from contextlib import ExitStack
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from tenon._torch.execution.process import remember_process
from tenon._torch.interception.aten import AtenCall, Handler, is_plain, tensors_in
from tenon._torch.subjects.following import is_followed
from tenon._torch.subjects.snapshot import Snapshot


class Guard(ExitStack):
    """Undoes what a function does to the objects that it can reach, to memory that was there
    before, and to gradients, flags and generators. Only memory that is about to change is copied.
    """

    def __init__(self, function: Any, *arguments: Any) -> None:
        super().__init__()
        self.leaves: list[tuple[Any, Any]] = []
        self._roots = function, *arguments
        self._objects = Snapshot(function)
        self._known = WeakIdKeyDictionary()

    def __enter__(self) -> "Guard":
        self._objects.keep(*self._roots)
        self.callback(remember_process())
        self.push(self._objects)
        self.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Using `torch.compile.module.` when there are global")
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
            if leaf.is_leaf
            and leaf.grad is not None
            and is_plain(leaf.grad)
            and (leaf.grad is not before or leaf.grad.untyped_storage() in self._known)
        ]

    def _is_new(self, thing: Any) -> bool:
        is_new = thing not in self._known
        self._known[thing] = True
        return is_new

    def _protect(self, call: AtenCall) -> None:
        for tensor in call.tensors:
            is_leaf = tensor.requires_grad and tensor.is_leaf and not tensor._is_view()
            if is_leaf and self._is_new(tensor):
                self.leaves.append((tensor, tensor.grad))
                self._objects.keep(tensor)
        for tensor in filter(is_plain, call.written):
            storage = tensor.untyped_storage()
            if not call.is_bookkeeping and self._is_new(storage):
                self.callback(_write_back, storage, storage.clone())
        generator = call.named.get("generator")
        if generator is not None:
            self.callback(generator.set_state, generator.get_state())

    def _protect_module(self, module: Any, args: Any) -> None:
        """For one that the snapshot did not reach, such as an attribute of a class."""
        weights = module.parameters(recurse=False)
        # torch.func.functional_call lends a module plain tensors, and takes them back itself.
        if is_followed() and all(isinstance(weight, torch.nn.Parameter) for weight in weights):
            self._objects.keep(module)


def _write_back(storage: Any, saved: Any) -> None:
    if storage.nbytes() < saved.nbytes():
        storage.resize_(saved.nbytes())
    storage[: saved.nbytes()].copy_(saved)
