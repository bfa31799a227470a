"""A block in which Tenon does PyTorch's arithmetic."""

import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from tenon._core import Error
from tenon._side import Side
from tenon._torch.blocks.attention import simulated_side
from tenon._torch.blocks.cuda_autocast import cuda_autocast_on_cpu
from tenon._torch.blocks.gpu_routes import GPU_ROUTES
from tenon._torch.blocks.portable_routes import INVARIANT_ROUTES, PORTABLE_ROUTES
from tenon._torch.blocks.quick import Quick
from tenon._torch.blocks.training import routed_optimizers
from tenon._torch.execution.computer import FIDELITIES
from tenon._torch.execution.memory import faithful_copy
from tenon._torch.execution.runner import Outcome, Runner
from tenon._torch.interception.aten import META, AtenCall, Interception, is_plain
from tenon._torch.interception.bypass import bypassing
from tenon._torch.interception.routing import Watch
from tenon._torch.interception.threads import passed_to_threads
from tenon._torch.interception.unseen import enclosing_recurrent


def enter_side(stack: ExitStack, side: Side) -> None:
    """Sets up, for this thread, what lies above ATen: autocast, and the side's routes."""
    if (dtype := side.context().settings["autocast"] if not side.is_pytorch else "off") != "off":
        stack.enter_context(torch.autocast("cuda" if side.on_gpu else "cpu", getattr(torch, dtype)))
    stack.enter_context(routed_optimizers())
    if side.is_simulated and side.is_invariant:
        stack.enter_context(cuda_autocast_on_cpu())
    if side.is_reproducible:
        routes = INVARIANT_ROUTES if side.is_invariant else PORTABLE_ROUTES
        stack.enter_context(routes.in_force())
    elif side.is_simulated:
        stack.callback(simulated_side.reset, simulated_side.set(side))
        stack.enter_context(cuda_autocast_on_cpu())
        stack.enter_context(GPU_ROUTES.in_force())


class Takeover:
    def __init__(self, side: Side, strict: bool = False) -> None:
        """If `strict`, a call that Tenon lacks raises. Otherwise PyTorch runs it."""
        side.check()
        self._fidelity: Counter[str] = Counter()
        self.unverified: dict[str, Counter[str]] = {
            label: Counter() for label in FIDELITIES[-2::-1]
        }
        """For each label but "verified", its calls by op."""
        self.uncovered: Counter[str] = Counter()
        """The calls that it lacks, which PyTorch ran."""
        self._side, self._is_strict = side, strict
        self._runners: dict[str, Runner] = {}  # by device
        self._quick = Quick(side, self._runner_on) if side.is_reproducible else None
        self._lock = threading.Lock()
        self._entries: dict[int, list[Any]] = {}  # by thread

    @property
    def fidelity(self) -> Counter[str]:
        """The calls that Tenon ran, by label."""
        return self._fidelity + Counter(none=self._quick.rounding_calls if self._quick else 0)

    def __enter__(self) -> "Takeover":
        self._runners = {}  # which have read the environment
        entry = self._in_this_thread()
        entry.__enter__()
        self._entries.setdefault(threading.get_ident(), []).append(entry)
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self._entries[threading.get_ident()].pop().__exit__(None, None, None)
        if self.uncovered and kind is None:
            names = ", ".join(self.uncovered)
            warnings.warn(f"Tenon lacks these, so PyTorch ran them: {names}", stacklevel=2)

    @contextmanager
    def _in_this_thread(self) -> Iterator[None]:
        with ExitStack() as stack:
            enter_side(stack, self._side)
            stack.enter_context(bypassing() if self._quick else Watch())
            stack.enter_context(Interception(self.handle, self._quick))
            stack.enter_context(passed_to_threads(self._in_this_thread))
            yield

    def handle(self, call: AtenCall) -> Any:
        if call.is_bookkeeping or call.device == META:
            return call.run()
        if outcome := self._runner_on(self._device_for(call)).attempt(call):
            return self._counted(call, outcome) if call.rounds else outcome.results
        # In a simulation, a tensor that is made from nothing stands for one moved to the GPU.
        can_differ = call.rounds or (call.is_draw and (self._side.is_reproducible or call.tensors))
        if can_differ and self._is_strict:
            raise _refusal_of(call, self._side.settings["profile"])
        results = call.run()
        if can_differ:
            self._count(self.uncovered, call.label)
        return results

    def _counted(self, call: AtenCall, outcome: Outcome) -> Any:
        if outcome.fidelity:
            is_stand_in = enclosing_recurrent.get() and not self._side.is_reproducible
            label = "approximate" if is_stand_in else outcome.fidelity
            self._count(self._fidelity, label)
            if label in self.unverified:
                self._count(self.unverified[label], call.label)
        return outcome.results

    def _count(self, counter: Counter[str], key: str) -> None:
        with self._lock:
            counter[key] += 1

    def _runner_on(self, device: str) -> Runner:
        if device not in self._runners:
            self._runners[device] = Runner(Side(device, self._side.settings))
        return self._runners[device]

    def _device_for(self, call: AtenCall) -> str:
        if call.device.type != "cuda":
            return self._side.device
        if self._side.is_reproducible and not self._side.is_simulated:
            index = call.device.index
            return f"cuda:{torch.cuda.current_device() if index is None else index}"
        if call.rounds:
            raise Error(f"{self._side.device} takes CPU tensors, but {call.name} got CUDA ones")
        return self._side.device


def _refusal_of(call: AtenCall, profile: str) -> Error:
    """If the call is a mistake, this raises PyTorch's own error, which says more."""
    if call.function.namespace == "aten" and all(map(is_plain, call.tensors)):
        written = {id(tensor) for tensor in call.written}
        call.map(lambda x: faithful_copy(x) if id(x) in written else x).run()
    dtypes = sorted({str(tensor.dtype).removeprefix("torch.") for tensor in call.tensors})
    inputs = f" of {' and '.join(dtypes)}" if dtypes else ""
    return Error(
        f"Tenon cannot make {call.label} {profile} ({call.function}{inputs}); "
        "with strict=False, PyTorch runs it and the block counts it"
    )
