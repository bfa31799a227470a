"""Backward passes, whose C++ knows nothing of the simulated GPU."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction

from tenon._torch.fake_cuda.functions import CudaFunctions
from tenon._torch.fake_cuda.memory import is_on_gpu
from tenon._torch.fake_cuda.state import Routing
from tenon._torch.fake_cuda.transfers import CROSSES, Function


def run_backward(
    mode: CudaFunctions,
    engine: Function,
    roots: Sequence[Any],
    gradients: Sequence[Any],
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Takes the place of `_engine_run_backward`. Hooks and custom functions see `mode`."""
    if torch._C._is_torch_function_all_disabled():  # a route's own pass, which is all the GPU's
        return engine(roots, gradients, *args, **kwargs)
    gradients = tuple(
        mode.transfers.moved(gradient, is_on_gpu(root))
        if torch.is_tensor(root) and gradient is not None
        else gradient
        for root, gradient in zip(roots, gradients, strict=True)
    )
    places = {is_on_gpu(gradient) for gradient in gradients if gradient is not None}
    nodes = list(_nodes_under(roots))
    is_mixed = len(places) > 1 or any(map(_may_cross, nodes))
    routings = {on_gpu: Routing.of(on_gpu) for on_gpu in (False, True)}

    def follow(incoming: Sequence[Any]) -> None:
        """The engine puts the thread's state back after each node."""
        if given := [gradient for gradient in incoming if gradient is not None]:
            routings[any(map(is_on_gpu, given))].apply()

    with ExitStack() as stack:
        for node in nodes if is_mixed else ():
            stack.enter_context(node.register_prehook(follow))
        on_gpu = True in places
        stack.enter_context(mode.switch.set_to(routings[on_gpu], intercepts=on_gpu or is_mixed))
        stack.enter_context(mode.in_force())
        return engine(roots, gradients, *args, **kwargs)


def _nodes_under(roots: Sequence[Any]) -> Iterator[Any]:
    waiting = [root.grad_fn if torch.is_tensor(root) else root.node for root in roots]
    seen = {None}
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            yield node
            waiting += (following for following, _ in node.next_functions)


def _may_cross(node: Any) -> bool:
    return isinstance(node, BackwardCFunction) or CROSSES in node.metadata
