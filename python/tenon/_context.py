import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tenon import _core
from tenon._releases import is_supported


class LibraryCall(NamedTuple):
    """The call of cuBLAS or cuDNN that a kernel stands for, and what a machine file says of it."""

    library: str
    kind: str
    dims: tuple[int, ...]
    source: str
    kernel: str | None
    summary: str | None


class Kernel(NamedTuple):
    """One kernel that ran."""

    op: str
    kernel: str
    target: str
    math: str
    accumulator: str | None
    fidelity: str
    plan: dict[str, str]
    library_call: LibraryCall | None = None


class Context(_core.Context):
    """What an op runs under: `tenon.sum(x, context=Context("sim:h100", matmul_tf32=True))`.

    With a `device`, tensors that share its memory are seen as that device's. `plan` overrules
    choices of arithmetic, and `tracer` is told of each kernel.

    A context that imitates PyTorch starts from the flags that PyTorch has now, if it is imported.
    """

    def __new__(
        cls,
        device: str | None = None,
        *,
        plan: Mapping[str, Any] | None = None,
        tracer: Callable[[Kernel], object] | None = None,
        **settings: Any,
    ) -> "Context":
        return cls._from_settings(device, _imitated(device, settings) | settings, plan, tracer)

    @classmethod
    def _from_settings(
        cls,
        device: str | None,
        settings: dict[str, Any],
        plan: Mapping[str, Any] | None,
        tracer: Callable[[Kernel], object] | None,
    ) -> "Context":
        forward = tracer and (lambda *fields: tracer(_kernel(*fields)))
        return super().__new__(cls, device, settings, dict(plan or {}), forward)

    def __repr__(self) -> str:
        defaults = Context().settings
        changed = [f", {k}={v!r}" for k, v in self.settings.items() if v != defaults[k]]
        return f"tenon.Context({self.device!r}{''.join(changed)})"


def _kernel(*fields: Any) -> Kernel:
    return Kernel._make((*fields[:-1], fields[-1] and LibraryCall(*fields[-1])))


def _imitated(device: str | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that describe the PyTorch of this process, for a context that imitates it."""
    profile, is_simulated = settings.get("profile"), str(device).startswith("sim:")
    imitates = profile not in ("portable", "invariant") if is_simulated else profile == "torch"
    if not imitates or not (torch := sys.modules.get("torch")):
        return {}
    if not is_supported(torch.__version__):
        return {"other_pytorch": True}
    from tenon._torch.execution.flags import current_cpu, flags_for_any_dtype

    return flags_for_any_dtype() | ({} if is_simulated else current_cpu())
