"""An ATen call in a narrower format: TF32, bfloat16 or FP8."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from tenon._side import Side
from tenon._torch.benchmarking.gpu import allows_tf32
from tenon._torch.execution.flags import pytorch_set_to
from tenon._torch.execution.runner import Runner, as_list, is_failure
from tenon._torch.interception.aten import AtenCall

TF32 = {"matmul_tf32": True, "conv_tf32": True}
TAKE_TF32 = ("mm", "addmm", "bmm", "baddbmm", "convolution", "convolution_backward")
FP8 = torch.float8_e4m3fn
FP8_ALIGNMENT = 16  # cuBLASLt's, of K and N


@dataclass(frozen=True)
class Variant:
    """Its operands have been converted already, so `work` does not pay for that."""

    work: Callable[[], Any]
    flags: Mapping[str, Any] = field(default_factory=dict)
    is_simulated: bool = False

    def results(self) -> list[Any] | None:
        """None if the device has no such kernel."""
        try:
            with pytorch_set_to(self.flags):
                results = self.work()
        except RuntimeError as error:
            if is_failure(error):
                raise
            return None
        return None if results is None else as_list(results)


def in_tf32(call: AtenCall) -> Variant | None:
    """A CPU has no TF32, so a simulated H100 gives the error, and nothing gives the time."""
    if call.name not in TAKE_TF32 or call.written or call.tensors[0].dtype != torch.float32:
        return None
    if call.device.type == "cuda":
        return None if allows_tf32(call.name) else Variant(call.run, TF32)

    def simulate() -> Any:
        outcome = Runner(Side("sim:h100", TF32)).run_in_tenon(call)
        return outcome and outcome.results

    return Variant(simulate, is_simulated=True)


def in_bfloat16(call: AtenCall) -> Variant | None:
    def is_wider(x: Any) -> bool:
        return bool(x.is_floating_point() and x.itemsize > 2)

    if call.is_random or call.named.get("dtype") or not any(map(is_wider, call.tensors)):
        return None
    narrow = call.map(lambda x: x.bfloat16() if is_wider(x) else x)
    return Variant(work_of(narrow))


def in_fp8(call: AtenCall) -> Variant | None:
    """E4M3, with one scale for each operand, as torch._scaled_mm takes it."""
    if call.name not in ("mm", "addmm") or call.kwargs or call.written:
        return None
    *bias, a, b = call.args
    if not a.is_floating_point() or not a.numel() or any(n % FP8_ALIGNMENT for n in b.shape):
        return None
    (a8, a_scale), (b8, b_scale) = _quantised(a), _quantised(b.t())
    matmul = partial(torch._scaled_mm, a8, b8.t(), a_scale, b_scale, out_dtype=a.dtype)
    return Variant((lambda: matmul().add_(bias[0])) if bias else matmul)


def _quantised(matrix: Any) -> tuple[Any, Any]:
    largest = matrix.abs().max().float().clamp_min(torch.finfo(torch.float32).eps)
    scale = largest / torch.finfo(FP8).max
    return (matrix.float() / scale).to(FP8).contiguous(), scale


def work_of(call: AtenCall) -> Callable[[], Any]:
    return partial(call.function, *call.args, **call.kwargs)


FORMATS = {"tf32": in_tf32, "bfloat16": in_bfloat16, "fp8": in_fp8}
