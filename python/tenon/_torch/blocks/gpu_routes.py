"""Has calls on CPU tensors take the route that they would take on a GPU."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch._decomp import decompositions
from torch._prims_common import suggest_memory_format

from tenon._torch.blocks import attention, recurrent, training, transformer
from tenon._torch.blocks.casts import autocast, is_narrow, widened
from tenon._torch.blocks.whole import Gradients, in_one_piece
from tenon._torch.interception.aten import AtenCall
from tenon._torch.interception.counterparts import Cast, aten_ops
from tenon._torch.interception.exactness import names
from tenon._torch.interception.routing import GPU_KEY, Direct, Route, RouteTable, unrouted

aten = torch.ops.aten

_WIDER_ON_GPU = aten_ops(lambda op: op.cast_on_cuda == Cast.TO_FLOAT32 != op.cast_on_cpu)
_TAKE_DTYPE = aten_ops(lambda counterpart: "dtype" in counterpart.op.kinds)

# What autocast runs in float32 on a GPU but not on a CPU: by converting the inputs, or by dtype.
# The names here are of ATen ops that Tenon has no op for.
WIDENED = (_WIDER_ON_GPU - _TAKE_DTYPE) | names("cosine_similarity dist pdist renorm")
GIVEN_DTYPE = _WIDER_ON_GPU & _TAKE_DTYPE
# What it runs in float32 on a CPU alone.
NOT_WIDENED = names(
    """adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d max_pool3d reflection_pad1d
    reflection_pad2d replication_pad1d replication_pad2d replication_pad3d"""
)
# The other differences between the two devices' lists, in ATen's autocast_mode.h and .cpp.
_NARROWED = names("addmv addr chain_matmul convolution einsum linalg_multi_dot mv")
_IN_WIDEST = names("bilinear cross dot tensordot vdot")
_LEFT_ALONE = names(
    """cat stack ctc_loss fake_quantize_per_tensor_affine fractional_max_pool2d
    fractional_max_pool3d max_unpool2d max_unpool3d trace view_as_complex"""
)


def _is_autocast(call: AtenCall) -> bool:
    return bool(torch.is_autocast_enabled("cpu") and call.device.type == "cpu")


def _in_float32(call: AtenCall) -> Any:
    if not _is_autocast(call):
        return unrouted(call)
    with torch._C._DisableAutocast():
        return unrouted(widened(call))


def _as_given(call: AtenCall) -> Any:
    with torch._C._DisableAutocast():
        return unrouted(call)


def _with_float32_result(route: Route, call: AtenCall) -> Any:
    if _is_autocast(call) and is_narrow(call.args[0]) and not call.named.get("dtype"):
        call = call.having(dtype=torch.float32)
    return route(call)


def _promoted(call: AtenCall) -> Any:
    """Without autocast, these ops refuse a mixture of dtypes."""
    floats = {tensor.dtype for tensor in call.tensors if tensor.is_floating_point()}
    return unrouted(widened(call) if _is_autocast(call) and len(floats) > 1 else call)


def _in_16_bits(call: AtenCall) -> Any:
    return _as_given(autocast(call))


def _in_widest(call: AtenCall) -> Any:
    """Unlike a CPU's autocast, a GPU's leaves the matmuls inside these ops alone."""
    is_mixed = _is_autocast(call) and len({tensor.dtype for tensor in call.tensors}) > 1
    return _as_given(widened(call) if is_mixed else call)


def _binary_cross_entropy(call: AtenCall) -> Any:
    if _is_autocast(call):
        raise RuntimeError(
            "binary_cross_entropy and BCELoss are unsafe to autocast on a GPU; "
            "use binary_cross_entropy_with_logits or BCEWithLogitsLoss"
        )
    return unrouted(call)


def _softmax(call: AtenCall) -> Any:
    """A GPU converts as it reads, where a CPU makes a copy first."""
    return in_one_piece(call) if call.named.get("dtype") else unrouted(call)


def rms_norm(call: AtenCall, gradients: Gradients | None = None) -> Any:
    """A GPU has one kernel for it, unless the weight has a dtype of its own."""
    if len({tensor.dtype for tensor in call.tensors}) > 1:
        return _rms_norm_in_parts(call)
    return in_one_piece(call, parts=_rms_norm_in_parts, gradients=gradients)


def _fused_rms_norm(call: AtenCall) -> AtenCall:
    given = [call.named.get(name) for name in ("input", "normalized_shape", "weight", "eps")]
    return AtenCall(aten._fused_rms_norm.default, tuple(given), {})


def _rms_norm_in_parts(call: AtenCall) -> Any:
    return _fused_rms_norm(call).run_in_parts()[0]


def _rms_norm_gradients(call: AtenCall, gradient: Any, needs: Sequence[bool]) -> Any:
    """A GPU has one kernel for them too."""
    fused = _fused_rms_norm(call)
    (x, shape, weight, _), rstd = fused.args, fused.run_whole()[1]
    mask = [*needs, False][:2]
    try:
        return aten._fused_rms_norm_backward(gradient, x, shape, rstd, weight, mask)[: len(needs)]
    except NotImplementedError:  # on a CPU, after the block has ended
        return None


def _allclose(call: AtenCall) -> bool:
    """Every device makes it of these ops, which Tenon has."""
    return bool(torch.isclose(*call.args, **call.kwargs).all())


def _dropout_backward(call: AtenCall) -> Any:
    """A GPU's result has the memory format that the gradient resembles, and not its strides."""
    return unrouted(call).contiguous(memory_format=suggest_memory_format(call.args[0]))


def _replication_pad(call: AtenCall) -> Any:
    """In deterministic mode a GPU pads by indexing, whose gradient takes no atomics."""
    if not torch.are_deterministic_algorithms_enabled():
        return _as_given(call)
    return decompositions._replication_pad(*call.args)


def _linear_interpolation(call: AtenCall) -> Any:
    """In deterministic mode a GPU interpolates by indexing too, which rounds in another way."""
    if not torch.are_deterministic_algorithms_enabled():
        return call.run_in_parts()
    return decompositions._upsample_linear_vec(*call.args)


def _autocast_overloads(ops: frozenset[str], key: str = "AutocastCUDA") -> Iterator[Any]:
    packets = [getattr(aten, name) for name in ops]
    overloads = (getattr(packet, name) for packet in packets for name in packet.overloads())
    listed = set(torch._C._dispatch_get_registrations_for_dispatch_key(key))
    return (op for op in overloads if op.name() in listed)


def _only_for_autocast(route: Route) -> Direct:
    return Direct(route, records_as_usual=lambda _: True)


ROUTES: dict[Any, Route] = {
    **dict.fromkeys(_autocast_overloads(WIDENED), _only_for_autocast(_in_float32)),
    **dict.fromkeys(
        _autocast_overloads(GIVEN_DTYPE),
        _only_for_autocast(partial(_with_float32_result, unrouted)),
    ),
    **{getattr(aten, name).default: _as_given for name in NOT_WIDENED},
    **recurrent.ROUTES,
    **training.ROUTES,
    aten.softmax.int: Direct(partial(_with_float32_result, _softmax)),
    aten.log_softmax.int: Direct(partial(_with_float32_result, _softmax)),
    aten.rms_norm.default: partial(rms_norm, gradients=_rms_norm_gradients),
    **dict.fromkeys((aten.index_put.default, aten.scatter_add.default), _promoted),
    aten.allclose.default: _allclose,
    aten.native_dropout_backward.default: _dropout_backward,
}
_PADS = {getattr(aten, f"replication_pad{rank}d").default: _replication_pad for rank in (1, 2, 3)}
_RESIZES = dict.fromkeys(
    (aten.upsample_bilinear2d.vec, aten.upsample_trilinear3d.vec), _linear_interpolation
)
# The portable profile takes ROUTES alone, since its bits may not change.
CASTS: dict[Any, Route] = {
    **dict.fromkeys(_autocast_overloads(_NARROWED), _in_16_bits),
    **dict.fromkeys(_autocast_overloads(_IN_WIDEST), _in_widest),
    **dict.fromkeys(_autocast_overloads(_LEFT_ALONE, "AutocastCPU"), _as_given),
    aten.binary_cross_entropy.default: _binary_cross_entropy,
}
GPU_ROUTES = RouteTable(
    GPU_KEY, {**ROUTES, **CASTS, **_PADS, **_RESIZES, **attention.ROUTES, **transformer.ROUTES}
)
