"""A module or function with its arguments, which can be run again and again."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from types import MethodType
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from tenon._exchange import borrow, is_array
from tenon._step import UnrepeatableError
from tenon._torch.execution.flags import pytorch_set_to
from tenon._torch.execution.process import remember_process
from tenon._torch.execution.runner import Runner
from tenon._torch.interception.aten import Handler, tensors_in
from tenon._torch.subjects.cut import Cut
from tenon._torch.subjects.following import following
from tenon._torch.subjects.guard import Guard
from tenon._torch.subjects.snapshot import reachable_from
from tenon._torch.subjects.spelling import Spelling
from tenon._torch.subjects.stopping import Stop, Stopping

__all__ = ["Run", "Stop", "Subject"]


@dataclass(frozen=True)
class Run:
    results: list[Any]
    """With the gradients that it set. If there are none of either, the weights that it changed."""
    saw_autocast: bool
    output: Any
    """As the function returned it."""
    is_stopped: bool
    """Whether a handler raised Stop. There are then no results."""


@dataclass(frozen=True)
class Subject:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    restore_process: Callable[[], None]
    """Every run starts from the flags and the random state that the caller had."""
    line: str = ""
    """Of advice, to be run before the call."""
    cut: Cut | None = None
    """Where a generation ends early. Its result is then the logits of that step."""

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
        logits: list[Any] = []
        stopping = Stopping(self.cut.around(handle, logits.append) if self.cut else handle)
        with Guard(placed.function, placed.args, placed.kwargs) as guard:
            self.restore_process()
            args, kwargs = _changed(_cut_from_graph, (placed.args, placed.kwargs))
            output = None
            with ExitStack() as stack:
                stack.enter_context(pytorch_set_to(side.settings if side.is_pytorch else {}))
                if self.is_module:  # nothing will go backward, so activations need not be kept
                    stack.enter_context(torch.no_grad())
                watch = stack.enter_context(following(side, guard.around(stopping)))
                stack.enter_context(stopping)
                if self.line:
                    output = Spelling(placed.function, args, kwargs).run_after(self.line)
                else:
                    output = placed.function(*args, **kwargs)
            if stopping.is_stopped:
                results, output = logits, next(iter(logits), None)
            elif self.cut:
                raise UnrepeatableError("run again, the function generated other tokens")
            else:
                results = [*tensors_in(output), *guard.gradients()] or guard.changed_weights()
            with torch.no_grad():
                results = [result.detach() for result in results]
                yield Run(results, watch.saw_autocast, output, stopping.is_stopped and not logits)

    def results_unless_stopped(self, runner: Runner, handle: Handler) -> list[Any]:
        """There are none if the handler raises Stop."""
        with self.running(runner, handle) as run:
            return run.results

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
