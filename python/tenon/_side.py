import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tenon._context import Context, Kernel
from tenon._core import Error, Tensor

# The settings that stand for PyTorch's own flags and versions. Case files and recordings hold them.
FLAGS = (
    "matmul_tf32",
    "conv_tf32",
    "cudnn",
    "reduced_precision_reduction",
    "fp16_accumulation",
    "split_k",
    "prefer_cublaslt",
    "attention",
    "cudnn_benchmark",
    "deterministic",
    "atomics",
    "flush_denormal",
    "onednn_reduced_precision",
    "other_pytorch",
    "other_cublas",
    "other_cudnn",
)
MACHINE_SUFFIX = ".tenon"


def names_a_machine(value: object) -> bool:
    """Whether it is the path of a machine file, which in a string may have settings after it."""
    if isinstance(value, os.PathLike):
        return str(os.fspath(value)).endswith(MACHINE_SUFFIX)
    return isinstance(value, str) and value.partition(",")[0].strip().endswith(MACHINE_SUFFIX)


def simulated_device(gpu: str | os.PathLike[str]) -> str:
    """From the name of a GPU, such as "h100", or from the path of a machine file."""
    name = gpu.removeprefix("sim:") if isinstance(gpu, str) else os.fspath(gpu)
    is_word = isinstance(gpu, str) and name.isalnum()
    return f"sim:{name.lower() if is_word else os.path.abspath(name)}"


@dataclass(frozen=True)
class Side:
    """A way of computing: a device with settings, written "sim:h100,matmul_tf32=true"."""

    device: str
    settings: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def parse(words: str | os.PathLike[str]) -> "Side":
        if isinstance(words, os.PathLike):
            device, assignments = simulated_device(words), []
        else:
            device, *assignments = (word.strip() for word in words.split(","))
            device = simulated_device(device) if names_a_machine(device) else device
        if stray := [word for word in assignments if "=" not in word]:
            raise Error(f"expected NAME=VALUE after a side's device, not '{stray[0]}'")
        side = Side(device, dict(word.split("=", 1) for word in assignments))
        side.check()
        return side

    def __str__(self) -> str:
        return ",".join([self.device, *(f"{k}={v}".lower() for k, v in self.settings.items())])

    @cached_property
    def on_gpu(self) -> bool:
        return self.device.partition(":")[0] == "cuda"

    @cached_property
    def is_simulated(self) -> bool:
        return self.device.startswith("sim:")

    @cached_property
    def imitates_gpu(self) -> bool:
        if self.is_simulated:
            return not self.is_reproducible
        return self.on_gpu and self.settings.get("profile") == "torch"

    @cached_property
    def is_pytorch(self) -> bool:
        """`cpu` and `cuda` mean PyTorch itself, unless one of Tenon's profiles is named."""
        return (self.device == "cpu" or self.on_gpu) and "profile" not in self.settings

    @cached_property
    def is_reproducible(self) -> bool:
        """Whether its bits are specified, and do not depend on the batch."""
        return self.settings.get("profile") in ("portable", "invariant")

    @cached_property
    def is_invariant(self) -> bool:
        return self.settings.get("profile") == "invariant"

    def having(self, **settings: Any) -> "Side":
        return Side(self.device, {**self.settings, **settings})

    def check(self) -> None:
        if not self.is_pytorch:
            self.context()
        elif strays := set(self.settings) - {*FLAGS, "threads"}:
            raise Error(f"'{self.device}' is PyTorch, which has no '{strays.pop()}'; add a profile")

    def context(
        self, flags: Mapping[str, Any] | None = None, tracer: Callable[[Kernel], Any] | None = None
    ) -> Context:
        """Its own settings have the last word over `flags`. The running PyTorch has no say."""
        settings = {**(flags or {}), **self.settings}
        fields = [name for name in settings if name.startswith("plan.")]
        plan = {name.removeprefix("plan."): settings.pop(name) for name in fields}
        return Context._from_settings(self.device, settings, plan, tracer)


@dataclass(frozen=True)
class Observed:
    """Results that came from elsewhere, named "0", "1" and so on."""

    name: str
    results: dict[str, Tensor]
