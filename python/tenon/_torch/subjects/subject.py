"""A module or function with its arguments, which can be run again and again."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from types import MethodType
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from tenon._exchange import borrow, is_array
from tenon._torch.execution.flags import pytorch_set_to
from tenon._torch.execution.process import remember_process
from tenon._torch.execution.runner import Runner
from tenon._torch.interception.aten import AtenCall, Handler, tensors_in
from tenon._torch.subjects.following import following
from tenon._torch.subjects.guard import Guard
from tenon._torch.subjects.snapshot import reachable_from
from tenon._torch.subjects.spelling import Spelling


class Stop(BaseException):
    """Raised by a handler, it ends the run, past any `except Exception` of the model's."""


@dataclass(frozen=True)
class Run:
    results: list[Any]
    """With the gradients that it set."""
    saw_autocast: bool
    output: Any
    """As the function returned it."""


@dataclass(frozen=True)
class Subject:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    restore_process: Callable[[], None]
    """Every run starts from the flags and the random state that the caller had."""
    line: str = ""
    """Of advice, to be run before the call."""

    @staticmethod
    def of(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Subject":
        if not callable(function):
            raise TypeError(
                f"expected a function, a module or a path, not {type(function).__name__}"
            )

        def adopt(value: Any) -> Any:
            is_foreign = is_array(value) and not torch.is_tensor(value)
            return torch.from_dlpack(borrow(value), copy=True) if is_foreign else value

        args, kwargs = _changed(adopt, (args, kwargs))
        return Subject(function, args, kwargs, remember_process())

    @property
    def is_module(self) -> bool:
        return isinstance(self.function, torch.nn.Module)

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.function, self.args, self.kwargs)

    def on(self, device: Any) -> "Subject":
        """What holds tensors that are elsewhere is copied. What a function closes over stays."""

        def is_elsewhere(place: Any) -> bool:
            return place.type != device.type or device.index not in (None, place.index)

        def move(value: Any) -> Any:
            if isinstance(value, MethodType) and isinstance(value.__self__, torch.nn.Module):
                return MethodType(value.__func__, move(value.__self__))
            if isinstance(value, torch.nn.Module):
                strays = (is_elsewhere(x.device) for x in (*value.parameters(), *value.buffers()))
                return copy.deepcopy(value).to(device) if any(strays) else value
            if torch.is_tensor(value) and is_elsewhere(value.device):
                return value.detach().to(device).requires_grad_(value.requires_grad)
            if torch.is_tensor(value) or callable(value):
                return value
            parts = reachable_from(value)  # of an object such as a KV cache
            tensors = {
                id(x): move(x) for x in parts if torch.is_tensor(x) and is_elsewhere(x.device)
            }
            if not tensors or any(isinstance(x, torch.nn.Parameter) for x in parts):
                return value  # an optimiser keeps its step counts on the CPU, beside any weights
            devices = {id(x): device for x in parts if isinstance(x, torch.device)}
            return copy.deepcopy(value, memo=tensors | devices)

        function, args, kwargs = _changed(move, (self.function, self.args, self.kwargs))
        return replace(self, function=function, args=args, kwargs=kwargs)

    @contextmanager
    def running(self, runner: Runner, handle: Handler) -> Iterator[Run]:
        """Runs it, with every ATen call handled. All is undone at the end of the block."""
        placed, side = self.on(runner.device), runner.side
        with Guard(placed.function, placed.args, placed.kwargs) as guard:
            self.restore_process()
            args, kwargs = _changed(_cut_from_graph, (placed.args, placed.kwargs))
            with ExitStack() as stack:
                stack.enter_context(pytorch_set_to(side.settings if side.is_pytorch else {}))
                if self.is_module:  # nothing will go backward, so activations need not be kept
                    stack.enter_context(torch.no_grad())
                watch = stack.enter_context(following(side, guard.around(handle)))
                if self.line:
                    output = Spelling(placed.function, args, kwargs).run_after(self.line)
                else:
                    output = placed.function(*args, **kwargs)
            results = [*tensors_in(output), *guard.gradients()]
            with torch.no_grad():
                yield Run([result.detach() for result in results], watch.saw_autocast, output)

    def results_unless_stopped(self, runner: Runner, handle: Handler) -> list[Any]:
        """There are none if the handler raises Stop."""
        thread, is_stopped, has_raised = threading.get_ident(), False, False

        def until_stopped(call: AtenCall) -> Any:
            nonlocal is_stopped, has_raised
            try:
                if not is_stopped:
                    return handle(call)
            except Stop:
                is_stopped = True
            if has_raised or threading.get_ident() != thread:  # a worker must not die of it
                return call.run()
            has_raised = True
            raise Stop

        try:
            with self.running(runner, until_stopped) as run:
                return [] if is_stopped else run.results
        except (Stop, RuntimeError):  # TorchScript turns any exception into the second
            if not has_raised:
                raise
            return []

    def results_on(self, runner: Runner) -> list[Any]:
        with self.running(runner, lambda call: runner.run(call).results) as run:
            return [result.clone() for result in run.results]


def _changed(change: Callable[[Any], Any], tree: Any) -> Any:
    """With each leaf changed, once even if it is given twice. Rebuilt only where one has."""
    leaves, structure = tree_flatten(tree)
    changed = {key: change(leaf) for key, leaf in {id(leaf): leaf for leaf in leaves}.items()}
    if all(changed[id(leaf)] is leaf for leaf in leaves):
        return tree
    return tree_unflatten([changed[id(leaf)] for leaf in leaves], structure)


def _cut_from_graph(value: Any) -> Any:
    """Going backward would free the caller's graph, and add to the gradients behind it."""
    if not torch.is_tensor(value) or value.grad_fn is None:
        return value
    leaf = value.detach().requires_grad_()
    return leaf.clone() if leaf.is_contiguous() else leaf  # a leaf cannot be changed in place
