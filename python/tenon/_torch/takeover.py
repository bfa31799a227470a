"""A block in which Tenon does PyTorch's arithmetic."""

import warnings
from collections import Counter
from contextlib import ExitStack
from typing import Any

import torch

from tenon._core import Error
from tenon._side import Side
from tenon._torch.aten import AtenCall, Interception
from tenon._torch.routing import GpuRouting
from tenon._torch.runner import Runner


def enter_side(stack: ExitStack, side: Side) -> GpuRouting:
    """Sets up what lies above ATen: autocast, and a GPU's routes."""
    routing = GpuRouting()
    if (dtype := side.context().settings["autocast"] if not side.is_pytorch else "off") != "off":
        stack.enter_context(torch.autocast("cuda" if side.on_gpu else "cpu", getattr(torch, dtype)))
    if side.device.startswith("sim:"):
        stack.enter_context(routing)
    return routing


class Takeover:
    def __init__(self, side: Side) -> None:
        side.check()
        self.fidelity: Counter[str] = Counter()
        """The calls that Tenon ran, by label."""
        self.uncovered: Counter[str] = Counter()
        """The calls that it lacks, which PyTorch ran."""
        self._side = side
        self._runner = Runner(side)
        self._stacks: list[ExitStack] = []

    def __enter__(self) -> "Takeover":
        with ExitStack() as stack:
            enter_side(stack, self._side)
            stack.enter_context(Interception(self._handle))
            self._stacks.append(stack.pop_all())
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self._stacks.pop().close()
        if self.uncovered and kind is None:
            names = ", ".join(self.uncovered)
            warnings.warn(f"Tenon lacks these, so PyTorch ran them: {names}", stacklevel=2)

    def _handle(self, call: AtenCall) -> Any:
        if not call.rounds:
            return call.run()
        if any(tensor.is_cuda for tensor in call.tensors):
            raise Error(f"{self._side.device} takes CPU tensors, but {call.name} got CUDA ones")
        outcome = self._runner.run(call)
        if outcome.fidelity:
            self.fidelity[outcome.fidelity] += 1
        else:
            self.uncovered[call.label] += 1
        return outcome.results
