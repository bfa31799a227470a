"""Leaves a model, its arguments and the process as they were found."""

import warnings
from contextlib import ExitStack
from typing import Any
from weakref import WeakSet

import torch
from torch.nn.modules.module import register_module_forward_pre_hook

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
        self._leaves: dict[int, tuple[Any, Any]] = {}  # by id, with the gradient that each had
        self._roots = function, *arguments
        self._objects = Snapshot(function)
        self._known: WeakSet[Any] = WeakSet()  # storages that are new, or have been saved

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
            if not call.function.is_view and not call.written and call.name != "_unsafe_view":
                for tensor in filter(is_plain, tensors_in(results)):
                    self._known.add(tensor.untyped_storage())
            return results

        return guarded

    def gradients(self) -> list[Any]:
        """Those that have been set or added to."""
        return [
            leaf.grad
            for leaf, before in self._leaves.values()
            if leaf.is_leaf
            and leaf.grad is not None
            and is_plain(leaf.grad)
            and (leaf.grad is not before or leaf.grad.untyped_storage() in self._known)
        ]

    def changed_weights(self) -> list[Any]:
        leaves = (leaf for leaf, _ in self._leaves.values() if is_plain(leaf))
        return [leaf for leaf in leaves if leaf.untyped_storage() in self._known]

    def _protect(self, call: AtenCall) -> None:
        for tensor in call.tensors:
            is_new = tensor.requires_grad and id(tensor) not in self._leaves
            if is_new and tensor.is_leaf and not tensor._is_view():
                self._leaves[id(tensor)] = tensor, tensor.grad
                self._objects.keep(tensor)
        if call.is_bookkeeping:
            return
        for tensor in filter(is_plain, call.written):
            if (storage := tensor.untyped_storage()) not in self._known:
                self._known.add(storage)
                self.callback(_write_back, storage, storage.clone())
        generator = call.named.get("generator")
        if generator is not None:
            self.callback(generator.set_state, generator.get_state())

    def _protect_module(self, module: Any, args: Any) -> None:
        """For one that the snapshot did not reach, such as an attribute of a class."""
        if id(module) in self._objects.seen:
            return
        weights = module.parameters(recurse=False)
        # torch.func.functional_call lends a module plain tensors, and takes them back itself.
        if is_followed() and all(isinstance(weight, torch.nn.Parameter) for weight in weights):
            self._objects.keep(module)


def _write_back(storage: Any, saved: Any) -> None:
    if storage.nbytes() < saved.nbytes():
        storage.resize_(saved.nbytes())
    storage[: saved.nbytes()].copy_(saved)
