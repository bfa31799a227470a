"""PyTorch's side, eager and compiled."""

import functools
import statistics
from collections.abc import Callable

import llama
import torch
import torch_calls
import torch_networks
from contender import (
    NETWORK_PASSES,
    OVERHEAD_CALLS,
    Contender,
    Setup,
    Work,
    digest_step,
    wall_seconds,
)
from libtenon import Library
from torch.utils._pytree import tree_leaves
from workloads import PROGRAMS, Data, Result, Workload


class Eager(Contender):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.library = Library(setup.build, setup.device)
        torch.set_num_threads(setup.threads)
        torch.set_grad_enabled(False)
        if setup.on_gpu:
            torch.cuda.set_device(self.library.device.index)

    def describe(self) -> str:
        return f"PyTorch {torch.__version__}"

    def random(self, data: Data | Result, seed: int) -> torch.Tensor:
        """Tenon's numbers, in PyTorch's own memory."""
        tensor = torch.from_dlpack(self.library.capsule(self.library.tensor(data, seed))).clone()
        self.synchronize()
        self.library.release()
        return tensor

    def function(self, op: str) -> Callable[..., torch.Tensor]:
        """Without a wrapper in Python where possible. torch.batch_norm takes other arguments."""
        homes = (torch, torch.nn.functional, torch.Tensor, torch.ops.aten)[op == "batch_norm" :]
        found: Callable[..., torch.Tensor] = next(getattr(h, op) for h in homes if hasattr(h, op))
        return found

    def bind(self, op: str, *arguments: object) -> Work:
        if not hasattr(torch_calls, op):
            return functools.partial(self.function(op), *arguments)
        work: Work = getattr(torch_calls, op)(*arguments)
        return work

    def prepare(self, workload: Workload) -> list[float]:
        self.op, self.work = workload.op, lambda: None  # lets the last workload's tensors go
        torch.cuda.empty_cache()
        tensors = {
            name: self.random(data, seed)
            for seed, (name, data) in enumerate(workload.tensors.items())
        }
        self.library.do("tn_memory_release_cache", self.library.device)
        torch.backends.cuda.matmul.allow_tf32 = "matmul_tf32" in workload.settings
        if workload.op == "overhead":
            x = torch.ones(16, device=self.setup.device)
            self.work = functools.partial(torch.add, x, x)
            return []
        if workload.op == "llama":
            result, self.work = torch_networks.llama_prompt(tensors, llama.run_of(workload))
        elif workload.op in PROGRAMS:
            result, self.work = getattr(torch_networks, workload.op)(tensors)
        else:
            arguments = workload.bound_to(tensors)
            self.work = self.bind(workload.foreach or workload.op, *arguments.values())
            given = self.work()
            result = tree_leaves(arguments[workload.updates[0]] if workload.updates else given)[0]
        return list(result.flatten()[:: digest_step(result.numel())].double().tolist())

    def synchronize(self) -> None:
        if self.setup.on_gpu:
            torch.cuda.synchronize()

    def take_turn(self) -> list[float]:
        if self.op not in PROGRAMS:
            return super().take_turn()
        calls = OVERHEAD_CALLS if self.op == "overhead" else 1
        passes = [
            wall_seconds(self.work, calls) + wall_seconds(self.synchronize) / calls
            for _ in range(1 + NETWORK_PASSES)
        ]
        return [statistics.median(passes[1:])]


class Compiled(Eager):
    def describe(self) -> str:
        return f"torch.compile {torch.__version__}"

    def function(self, op: str) -> Callable[..., torch.Tensor]:
        eager = super().function(op)
        torch.compiler.reset()
        compiled: Callable[..., torch.Tensor] = torch.compile(
            lambda *arguments: eager(*arguments), dynamic=False
        )
        return compiled
