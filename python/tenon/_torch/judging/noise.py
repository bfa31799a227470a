"""Describes ATen calls to the explainer's model of rounding noise (tools/explain/noise.h)."""

import random
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from tenon import _core
from tenon._exchange import borrow
from tenon._torch.execution.flags import current_flags
from tenon._torch.interception.aten import AtenCall
from tenon._torch.interception.counterparts import COUNTERPARTS, Rounding, aten_ops_with

FORMATS = {
    torch.float16: "float16",
    torch.bfloat16: "bfloat16",
    torch.float32: "float32",
    torch.float64: "float64",
    torch.complex64: "float32",
    torch.complex128: "float64",
}

# Every kernel computes these from their exact operands, and rounds once.
CONVERSIONS = frozenset({"_to_copy", "copy"})
ROUNDED_ONCE = aten_ops_with(Rounding.ROUNDS_ONCE) | {"reciprocal"}

# Each matmul's left operand.
MATMULS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot"), "self"),
    **dict.fromkeys(("addmm", "_addmm_activation"), "mat1"),
    **dict.fromkeys(("baddbmm", "addbmm"), "batch1"),
    "addmv": "mat",
}


@dataclass(frozen=True)
class CallNoise:
    op: str
    terms: int
    """In its longest sum."""
    allows_tf32: bool = False
    is_gemm: bool = False
    rounds_once: bool = False
    is_gated: bool = False


def noise_of(call: AtenCall) -> CallNoise | None:
    """None for a call that is exact. Ask before it runs."""
    if call.name in CONVERSIONS:
        source = call.named.get("src", call.args[0])
        target = call.named.get("dtype") or call.args[0].dtype
        is_exact = not torch.is_tensor(source) or source.dtype == target
        if is_exact or (source.dtype in FORMATS and source.itemsize < target.itemsize):
            return None
        return CallNoise("to", 1, rounds_once=True)
    if not call.rounds:
        return None
    counterpart = COUNTERPARTS.get(call.name)
    op = counterpart.op.__name__ if counterpart else call.name
    if (k := _k_of(call)) is not None:
        flag = "conv_tf32" if "conv" in call.name or call.is_recurrent else "matmul_tf32"
        return CallNoise(op, k, current_flags()[flag], is_gemm=True)
    rounds_once = call.name in ROUNDED_ONCE and call.named.get("alpha", 1) == 1
    is_gated = counterpart is not None and counterpart.is_gated
    return CallNoise(op, _terms_of(call), rounds_once=rounds_once, is_gated=is_gated)


def _k_of(call: AtenCall) -> int | None:
    """None unless the call is made of matmuls."""
    named = call.named
    if call.name in MATMULS:
        return int(named[MATMULS[call.name]].shape[-1])
    if "attention" in call.name and "key" in named:
        return int(max(named["key"].shape[-2:]))
    if call.name in ("convolution", "convolution_backward"):
        weight, gradient = named["weight"], named.get("grad_output")
        pixels = 1 if gradient is None else gradient.numel() // max(gradient.shape[1], 1)
        return int(max(weight.numel() // max(min(weight.shape[:2]), 1), pixels))
    if call.is_recurrent:
        return int(max(tensor.shape[-1] for tensor in call.tensors))
    return None


def _terms_of(call: AtenCall) -> int:
    """At least as many as it has. For an op that is not known, the longest dim is a fair guess."""
    if torch.Tag.pointwise in call.function.tags or not call.tensors:
        return 1
    x, dim = max(call.tensors, key=torch.numel), call.named.get("dim")
    if dim is not None and dim != [] and x.dim() > 0:
        dims = [dim] if isinstance(dim, int) else dim
        return int(torch.Size(x.shape[d % x.dim()] for d in dims).numel())
    if "normalized_shape" in call.named and "backward" not in call.name:
        return int(torch.Size(call.named["normalized_shape"]).numel())
    if "batch_norm" in call.name:
        uses_batch = call.named.get("training") or "backward" in call.name
        return int(x.numel() // max(x.shape[1], 1)) if uses_batch else 1
    if "group_norm" in call.name:
        return int(call.named["HxW"] * max(call.named["N"], call.named["C"] // call.named["group"]))
    is_reduction = torch.Tag.reduction in call.function.tags or "reduction" in call.named
    return int(x.numel() if is_reduction else max(x.shape, default=1))


class Disturbance(Protocol):
    """Returns changed copies of a call's float64 values, which stand for tensors of `dtype`."""

    def operand(self, noise: CallNoise, values: Any, dtype: Any, name: str) -> Any: ...
    def result(self, noise: CallNoise, values: Any, dtype: Any, operand: Any) -> Any: ...


class FlushToZero:
    """Reads and writes subnormals as zero. No processor does so with float16."""

    def operand(self, noise: CallNoise, values: Any, dtype: Any, name: str) -> Any:
        return self.result(noise, values, dtype, None)

    def result(self, noise: CallNoise, values: Any, dtype: Any, operand: Any) -> Any:
        if dtype not in FORMATS or dtype == torch.float16:
            return values
        return values.masked_fill(values.abs() < torch.finfo(dtype).tiny, 0)


class NoiseSource:
    """Perturbs values at random, as rounding would."""

    def __init__(self) -> None:
        self.roundoff = 0.0
        """The coarsest that it has modelled so far."""
        self._seeds = random.Random(0)

    def operand(self, noise: CallNoise, values: Any, dtype: Any, name: str) -> Any:
        if noise.rounds_once or dtype not in FORMATS:
            return values
        values = _fresh(values)
        self._note(_core.perturb_operand(*_describe(noise, values, dtype), name, self._seed()))
        return values

    def result(self, noise: CallNoise, values: Any, dtype: Any, operand: Any) -> Any:
        if dtype not in FORMATS:
            return values
        values = _fresh(values)
        operands = [borrow(_fresh(operand))] if noise.is_gated else []
        self._note(_core.perturb_result(*_describe(noise, values, dtype), self._seed(), *operands))
        return values

    def _seed(self) -> int:
        return self._seeds.getrandbits(64)

    def _note(self, roundoff: float) -> None:
        self.roundoff = max(self.roundoff, roundoff)


def format_of(tensor: Any) -> str:
    """The dtype of Tenon's that judges it. Others are exact, or rounded as the reference says."""
    return FORMATS.get(tensor.dtype, "float64" if tensor.is_floating_point() else "int64")


def as_doubles(tensor: Any) -> _core.Tensor:
    return borrow(_real(_fresh(tensor.detach().cpu())))


def _fresh(values: Any) -> Any:
    wide = torch.complex128 if values.is_complex() else torch.float64
    return torch.empty(values.shape, dtype=wide, device="cpu").copy_(values)


def _real(values: Any) -> Any:
    return torch.view_as_real(values) if values.is_complex() else values


def _describe(
    noise: CallNoise, values: Any, dtype: Any
) -> tuple[tuple[str, int, bool], _core.Tensor, str]:
    return (noise.op, noise.terms, noise.allows_tf32), borrow(_real(values)), FORMATS[dtype]
