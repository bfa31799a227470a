"""The Python objects that a function can reach, kept so that they can be put back.

A snapshot copies references, not memory. It undoes `cache.keys = torch.cat(...)`, `p.data = ...`
and `history.append(...)`; writes into a tensor's memory are the guard's to undo.
"""

import random
import sys
from collections import OrderedDict, UserDict, UserList, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from itertools import chain
from operator import is_
from types import (
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, cast

import torch

from tenon._torch.interception.aten import is_plain

_ATOMS = frozenset({type(None), bool, int, float, str, bytes})


class Snapshot(ExitStack):
    """Closing it puts back whatever has changed."""

    def __init__(self, function: Any) -> None:
        super().__init__()
        self.seen: dict[int, Any] = {}
        # Globals are followed in the user's own file, since a library's are its private business.
        self._globals = getattr(underlying_function(function), "__globals__", None)

    def keep(self, *roots: Any) -> None:
        pending = list(roots)
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            while pending:
                thing = pending.pop()
                if type(thing) not in _ATOMS and id(thing) not in self.seen:
                    self.seen[id(thing)] = thing
                    pending.extend(thing if type(thing) is tuple else self._keep_one(thing))

    def _keep_one(self, thing: Any) -> Iterator[Any]:
        """Yields what it refers to."""
        kind = type(thing)
        # Part of an iterator's state lies out of reach, and putting back the rest would break it.
        if issubclass(kind, type | ModuleType | Iterator):
            return
        if issubclass(kind, dict):
            yield from self._watch(partial(_entries, thing), partial(_set_entries, thing))
        elif issubclass(kind, list | set | deque):
            yield from self._watch(partial(list, thing), partial(_set_items, thing))
        elif issubclass(kind, tuple | frozenset):
            yield from thing
        elif kind is FunctionType:
            yield from self._keep_function(thing)
        elif kind is CellType:
            yield from self._watch_attribute(thing, "cell_contents")
        elif kind is MethodType:
            yield from (thing.__self__, thing.__func__)
        elif kind is partial:
            yield from (thing.func, thing.args, thing.keywords)
        elif issubclass(kind, torch.Tensor):
            yield from self._keep_tensor(thing)
        elif issubclass(kind, torch.jit.ScriptModule):
            yield from self._keep_scripted(thing)
        else:
            self._keep_generator(thing)
        if _holds_data(cast(Hashable, kind)):
            yield from self._keep_attributes(thing)

    def _watch(
        self, read: Callable[[], list[Any]], write: Callable[[list[Any]], Any]
    ) -> Iterable[Any]:
        before = read()

        def restore() -> None:
            now = read()
            if len(now) != len(before) or not all(map(is_, now, before)):
                write(before)

        self.callback(restore)
        return before

    def _watch_attribute(self, owner: Any, name: str) -> Iterable[Any]:
        def read() -> list[Any]:
            with suppress(AttributeError, ValueError):  # an empty slot or cell
                return [object.__getattribute__(owner, name)]
            return []

        def write(held: list[Any]) -> None:
            (object.__setattr__ if held else object.__delattr__)(owner, name, *held)

        return self._watch(read, write)

    def _keep_attributes(self, thing: Any) -> Iterator[Any]:
        self._watch_attribute(thing, "__class__")  # a lazy module changes its own
        with suppress(AttributeError):
            yield object.__getattribute__(thing, "__dict__")
        for base in type(thing).__mro__:
            for name, member in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(member, MemberDescriptorType):
                    yield from self._watch_attribute(thing, name)

    def _keep_function(self, function: FunctionType) -> Iterator[Any]:
        yield from (function.__closure__, function.__defaults__, function.__kwdefaults__)
        yield vars(function)
        if function.__globals__ is self._globals:
            for name in global_names(function.__code__):
                yield from self._watch_global(function.__globals__, name)

    def _watch_global(self, scope: dict[str, Any], name: str) -> Iterable[Any]:
        return self._watch(
            lambda: [scope[name]] if name in scope else [],
            lambda held: scope.update({name: held[0]}) if held else scope.pop(name),
        )

    def _keep_tensor(self, tensor: Any) -> Iterator[Any]:
        if not is_plain(tensor):
            return
        data, was_leaf, needed_gradient = tensor.data, tensor.is_leaf, tensor.requires_grad
        gradient = tensor.grad if was_leaf else None
        if not tensor.is_inference():  # or a graph that the caller holds could not go backward
            self.enter_context(torch.autograd._unsafe_preserve_version_counter(tensor))

        def restore() -> None:
            with torch._C.DisableTorchFunction():
                if _place_of(tensor) != _place_of(data):
                    tensor.data = data
                if was_leaf and not tensor.is_leaf and not tensor._is_view():
                    tensor.detach_()
                if tensor.is_leaf and tensor.requires_grad != needed_gradient:
                    tensor.requires_grad_(needed_gradient)

        def restore_gradient() -> None:
            with torch._C.DisableTorchFunction():
                if tensor.is_leaf and tensor.grad is not gradient:
                    tensor.grad = gradient

        # Callbacks run last first, and a gradient must match its tensor when it is assigned.
        self.callback(restore_gradient)
        self.callback(restore)
        yield gradient
        for name in ("_backward_hooks", "_post_accumulate_grad_hooks"):
            if (hooks := getattr(tensor, name)) is None:
                self.callback(_remove_hooks, tensor, name)
            yield hooks

    def _keep_scripted(self, module: Any) -> Iterator[Any]:
        """Its attributes live in C++."""
        for table in (module._parameters, module._buffers):
            for name, tensor in table.items():
                self.callback(setattr, module, name, tensor)
                yield tensor
        yield from module.children()

    def _keep_generator(self, thing: Any) -> None:
        numpy = sys.modules.get("numpy")
        if type(thing) is random.Random:
            self.callback(thing.setstate, thing.getstate())
        elif numpy and type(thing) is numpy.random.RandomState:
            self.callback(thing.set_state, thing.get_state())
        elif numpy and type(thing) is numpy.random.Generator:
            self.callback(setattr, thing.bit_generator, "state", thing.bit_generator.state)


def reachable_from(*roots: Any) -> list[Any]:
    snapshot = Snapshot(roots[0])
    snapshot.keep(*roots)
    return list(snapshot.seen.values())


def underlying_function(function: Any) -> Any:
    """The code that runs first when it is called."""
    while True:
        if isinstance(function, partial):
            function = function.func
        elif isinstance(function, torch.nn.Module):
            function = function.forward
        elif isinstance(function, MethodType):
            function = function.__func__
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        else:
            return function


def global_names(code: CodeType) -> Iterator[str]:
    """With those of the functions that it defines, and among them the names of attributes."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)


@lru_cache(maxsize=1024)
def _holds_data(kind: type) -> bool:
    """The standard library's other objects are files, locks, queues, loggers and the like.

    Those are shared with other threads or with the system, which a snapshot cannot take back.
    """
    if issubclass(kind, SimpleNamespace | UserDict | UserList):
        return True
    homes = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    services = {"_io", "asyncio", "concurrent", "logging", "multiprocessing", "queue", "threading"}
    is_standard = str(kind.__module__).partition(".")[0] in sys.stdlib_module_names
    return not is_standard and not homes & services


def _remove_hooks(tensor: Any, name: str) -> None:
    with torch._C.DisableTorchFunction():
        if hooks := getattr(tensor, name):
            hooks.clear()


def _place_of(tensor: Any) -> tuple[Any, ...]:
    memory = tensor.untyped_storage()._cdata, tensor.storage_offset()
    return *memory, tensor.dtype, tensor.size(), tensor.stride()


def _entries(table: dict[Any, Any]) -> list[Any]:
    """Keys and values in turn, read past whatever a subclass overrides."""
    return list(chain.from_iterable(_base_of(table).items(table)))


def _set_entries(table: dict[Any, Any], entries: list[Any]) -> None:
    base = _base_of(table)
    base.clear(table)
    for key, value in zip(entries[::2], entries[1::2], strict=True):
        base.__setitem__(table, key, value)


def _base_of(table: dict[Any, Any]) -> Any:
    return OrderedDict if isinstance(table, OrderedDict) else dict


def _set_items(container: Any, items: list[Any]) -> None:
    container.clear()
    (container.update if isinstance(container, set) else container.extend)(items)
