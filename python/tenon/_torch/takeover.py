"""A block in which Tenon does PyTorch's arithmetic."""

import warnings
from collections import Counter
from contextlib import ExitStack
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from tenon._core import Error
from tenon._side import Side
from tenon._torch.aten import AtenCall, Interception
from tenon._torch.routing import GpuRouting, PortableRouting
from tenon._torch.runner import Runner


def enter_side(stack: ExitStack, side: Side) -> GpuRouting:
    """Sets up what lies above ATen: autocast, and a GPU's routes."""
    routing = PortableRouting() if side.is_portable else GpuRouting()
    if (dtype := side.context().settings["autocast"] if not side.is_pytorch else "off") != "off":
        stack.enter_context(torch.autocast("cuda" if side.on_gpu else "cpu", getattr(torch, dtype)))
    if side.is_portable:  # each device has fused kernels of its own
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
    if side.is_portable or side.device.startswith("sim:"):
        stack.enter_context(routing)
    return routing


class Takeover:
    def __init__(self, side: Side, strict: bool = False) -> None:
        """If `strict`, a call that Tenon lacks raises. Otherwise PyTorch runs it."""
        side.check()
        self.fidelity: Counter[str] = Counter()
        """The calls that Tenon ran, by label."""
        self.uncovered: Counter[str] = Counter()
        """The calls that it lacks, which PyTorch ran."""
        self._side, self._is_strict = side, strict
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
        outcome = Runner(self._side_for(call)).run(call)
        if call.rounds and not outcome.fidelity and self._is_strict:
            raise Error(
                f"Tenon cannot make {call.label} portable; strict=False lets PyTorch run it"
            )
        if call.rounds and outcome.fidelity:
            self.fidelity[outcome.fidelity] += 1
        elif call.rounds:
            self.uncovered[call.label] += 1
        return outcome.results

    def _side_for(self, call: AtenCall) -> Side:
        gpu = next((tensor.device for tensor in call.tensors if tensor.is_cuda), None)
        if gpu and self._side.is_portable:
            return Side(str(gpu), self._side.settings)
        if gpu and call.rounds:
            raise Error(f"{self._side.device} takes CPU tensors, but {call.name} got CUDA ones")
        return self._side
