from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tenon import _core


class Kernel(NamedTuple):
    """One kernel that ran."""

    op: str
    kernel: str
    target: str
    math: str
    accumulator: str | None
    fidelity: str
    plan: dict[str, str]


class Context(_core.Context):
    """What an op runs under: `tenon.sum(x, context=Context("sim:h100", matmul_tf32=True))`.

    With a `device`, tensors that share its memory are seen as that device's. `plan` overrules
    choices of arithmetic, and `tracer` is told of each kernel.
    """

    def __new__(
        cls,
        device: str | None = None,
        *,
        plan: Mapping[str, Any] | None = None,
        tracer: Callable[[Kernel], object] | None = None,
        **settings: Any,
    ) -> "Context":
        forward = tracer and (lambda *fields: tracer(Kernel(*fields)))
        return super().__new__(cls, device, settings, dict(plan or {}), forward)

    def __repr__(self) -> str:
        defaults = Context().settings
        changed = [f", {k}={v!r}" for k, v in self.settings.items() if v != defaults[k]]
        return f"tenon.Context({self.device!r}{''.join(changed)})"
