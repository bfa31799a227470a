"""A module or function with its arguments, which can be run again and again."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._pytree import tree_map

from tenon._exchange import borrow, is_array
from tenon._torch.aten import Handler, Interception, is_plain, tensors_in
from tenon._torch.flags import pytorch_set_to
from tenon._torch.guard import Guard, remember_random_state
from tenon._torch.runner import Runner
from tenon._torch.takeover import enter_side


@dataclass(frozen=True)
class Run:
    results: list[Any]
    """With the gradients that it set."""
    saw_autocast: bool


@dataclass(frozen=True)
class Subject:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    restore_random_state: Callable[[], None]

    @staticmethod
    def of(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Subject":
        if not callable(function):
            raise TypeError(
                f"expected a function, a module or a path, not {type(function).__name__}"
            )

        def adopt(value: Any) -> Any:
            is_foreign = is_array(value) and not torch.is_tensor(value)
            return torch.from_dlpack(borrow(value), copy=True) if is_foreign else value

        args, kwargs = tree_map(adopt, (args, kwargs))
        return Subject(function, args, kwargs, remember_random_state())

    @property
    def is_module(self) -> bool:
        return isinstance(self.function, torch.nn.Module)

    def on(self, device: Any) -> "Subject":
        def is_elsewhere(x: Any) -> bool:
            return x.device.type != device.type or device.index not in (None, x.device.index)

        return self._converted(is_elsewhere, device)

    def widened(self, dtype: Any) -> "Subject":
        return self._converted(
            lambda x: x.is_floating_point() and x.itemsize < dtype.itemsize, dtype
        )

    def _converted(self, needs_it: Callable[[Any], bool], target: Any) -> "Subject":
        """Modules are copied, also among the arguments. What a function closes over stays."""

        def convert(value: Any) -> Any:
            if isinstance(value, torch.nn.Module):
                needed = any(map(needs_it, [*value.parameters(), *value.buffers()]))
                return copy.deepcopy(value).to(target) if needed else value
            if torch.is_tensor(value) and needs_it(value):
                return value.detach().to(target).requires_grad_(value.requires_grad)
            return value

        function, args, kwargs = tree_map(convert, (self.function, self.args, self.kwargs))
        return replace(self, function=function, args=args, kwargs=kwargs)

    @contextmanager
    def running(self, runner: Runner, handle: Handler) -> Iterator[Run]:
        """Runs it, with every ATen call handled. All is undone at the end of the block."""
        placed, side = self.on(runner.device), runner.side
        with Guard() as guard:
            self.restore_random_state()
            with ExitStack() as stack:
                stack.enter_context(pytorch_set_to(side.settings if side.is_pytorch else {}))
                if self.is_module:  # nothing will go backward, so activations need not be kept
                    stack.enter_context(torch.no_grad())
                routing = enter_side(stack, side)
                stack.enter_context(Interception(guard.around(handle)))
                output = placed.function(*placed.args, **placed.kwargs)
            results = [*filter(is_plain, tensors_in(output)), *guard.gradients()]
            with torch.no_grad():
                yield Run([result.detach() for result in results], routing.saw_autocast)

    def results_on(self, runner: Runner) -> list[Any]:
        with self.running(runner, lambda call: runner.run(call).results) as run:
            return [result.clone() for result in run.results]
