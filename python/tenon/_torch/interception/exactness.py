"""Which ATen calls are known to give the same values on every device. Any other call may not.

Tenon's ops state that for their ATen counterparts. The names here are of ATen ops that have none.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from tenon._torch.interception.counterparts import Rounding, aten_ops, aten_ops_with

if TYPE_CHECKING:
    from tenon._torch.interception.aten import AtenCall


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These make, move or test values of any dtype.
MOVES = aten_ops_with(Rounding.MOVES_VALUES) | names(
    """alias_copy as_strided_copy as_strided_scatter block_diag bucketize channel_shuffle
    clone complex count_nonzero detach_copy diag_embed diagonal_backward
    diagonal_copy diagonal_scatter equal expand_copy eye fill flip full_like
    index_fill isin lift_fresh_copy masked_scatter masked_select narrow_copy native_channel_shuffle
    new_full new_ones new_zeros nonzero nonzero_static ones ones_like permute_copy pixel_shuffle
    pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d repeat repeat_interleave
    replication_pad1d replication_pad2d replication_pad3d roll rot90 scalar_tensor searchsorted
    select_backward select_copy select_scatter slice_backward slice_copy slice_scatter split_copy
    split_with_sizes_copy squeeze_copy stack t_copy take transpose_copy tril_indices
    triu_indices unbind_copy unfold_copy unsafe_split unsafe_split_with_sizes unsqueeze_copy
    view_copy zero zeros zeros_like _assert_async _assert_scalar _assert_tensor_metadata
    _conj_physical _cudnn_rnn_flatten_weight _foreach_zero _efficientzerotensor _is_all_true
    _is_any_true _local_scalar_dense _nested_tensor_from_mask_left_aligned
    _new_zeros_with_same_feature_meta _pack_padded_sequence _pin_memory"""
)

# torch.distributed's collectives that do not reduce.
TRANSFERS = names(
    """allgather alltoall alltoall_base barrier broadcast gather recv scatter send
    _allgather_base"""
)

# These select or correctly round real values.
SELECTIONS = aten_ops_with(Rounding.SELECTS_VALUES) | {"aminmax"}

# Among the exact calls, those in which devices may differ over a zero's sign or a NaN's bits.
CHOOSE_BITS = aten_ops_with(Rounding.SELECTS_VALUES) | names("""aminmax max min""")

_CONVERSIONS = "_to_copy", "copy"

# These are exact as long as every operand and the result are integers.
INTEGER_ARITHMETIC = aten_ops(lambda op: op.is_exact_on_integers) | names(
    """addmv bincount gcd lcm trace unique_dim unique_consecutive
    _unique _unique2 __ilshift__ __irshift__"""
)


def is_exact(call: "AtenCall") -> bool:
    """Some ops are exact only for certain arguments, so this may read the tensors' values."""
    if not call.overload.is_aten:
        return call.function.namespace == "c10d" and call.name in TRANSFERS
    if call.name in MOVES:
        return call.name != "gather" or not _is_misread(call.named["index"])
    if call.name in _CONVERSIONS:
        return _converts_exactly(call)
    if condition := _CONDITIONS.get(call.name):
        if depends_on_ties(call.name) and is_captured(call):
            return False  # a graph will run on other values, and cannot wait for a look at them
        return all(map(is_ordinary, call.tensors)) and condition(call)
    may_be = call.name in SELECTIONS or (call.name in INTEGER_ARITHMETIC and _is_integral(call))
    return may_be and all(map(is_ordinary, call.tensors))


def always_rounds_floats(name: str) -> bool:
    """Whether no call of the ATen op on floats is exact, whatever their values."""
    return not any(name in exact for exact in (MOVES, SELECTIONS, _CONDITIONS, _CONVERSIONS))


def depends_on_ties(name: str) -> bool:
    """Whether the ATen op is exact unless two of its values, or two of its writes, tie."""
    return name in _TIES


def depends_on_arguments(name: str) -> bool:
    """Whether two calls of the ATen op with the same dtypes may differ in being exact."""
    return name == "gather" or name in _CONDITIONS.keys() - {"div"}


def leaves_bits_open(call: "AtenCall") -> bool:
    """Whether an exact call may still give another sign of zero, or another NaN, elsewhere."""
    if not call.has_floats or call.function.namespace != "aten" or call.device.type == "meta":
        return False
    if call.name in _CONVERSIONS:
        dtypes = {call.kwargs.get("dtype"), *(tensor.dtype for tensor in call.tensors)}
        return sum(dtype.is_floating_point for dtype in dtypes if dtype) > 1
    return call.name in CHOOSE_BITS


def is_ordinary(tensor: Any) -> bool:
    """Whether it is a strided tensor of real numbers, on which PyTorch can do arithmetic."""
    is_fp8 = tensor.is_floating_point() and tensor.itemsize == 1
    special = tensor.is_nested or tensor.is_quantized or tensor.is_complex() or is_fp8
    return tensor.layout == torch.strided and not special


def is_captured(call: "AtenCall") -> bool:
    return bool(call.device.type == "cuda" and torch.cuda.is_current_stream_capturing())


def _is_misread(index: Any) -> bool:
    """PyTorch 2.11's CPU gathers the wrong rows by an expanded int32 index."""
    return index.dtype == torch.int32 and 0 in index.stride()


def _is_integral(call: "AtenCall") -> bool:
    if call.has_floats:
        return False
    dtype = call.named.get("dtype") or torch.int64
    has_fraction = any(isinstance(value, float | complex) for value in call.named.values())
    return not (has_fraction or dtype.is_floating_point or dtype.is_complex)


def _converts_exactly(call: "AtenCall") -> bool:
    if call.name == "copy":
        source, target = call.named["src"], call.args[0].dtype
    else:
        source, target = call.args[0], call.kwargs.get("dtype") or call.args[0].dtype
    if not torch.is_tensor(source) or target in (source.dtype, torch.bool):
        return True
    origin, target = source.dtype.to_real(), target.to_real()
    if not target.is_floating_point:  # C leaves a float that is out of range undefined
        return not origin.is_floating_point
    if target.itemsize == 1:  # FP8 saturates on some devices, and overflows on others
        return False
    return not (origin == torch.float64 and target.itemsize == 2)  # may be rounded twice


def _counts_exactly(call: "AtenCall") -> bool:
    """Whether `arange` gives whole numbers that its dtype holds."""
    numbers = [call.named.get(name, 0) for name in ("start", "end", "step")]
    if not all(float(number).is_integer() for number in numbers):
        return False
    if _is_integral(call) and not call.tensors:
        return True
    dtype = call.tensors[0].dtype if call.tensors else call.kwargs.get("dtype")
    dtype = dtype or torch.get_default_dtype()
    return not dtype.is_floating_point or sum(map(abs, numbers)) <= 2 / torch.finfo(dtype).eps


def _holds_threshold(call: "AtenCall") -> bool:
    """Some kernels round the threshold to a 16-bit tensor's dtype, and some do not."""
    dtype, threshold = call.args[0].dtype, call.named["threshold"]
    return bool(
        dtype.itemsize != 2
        or torch.tensor(threshold, dtype=dtype, device="cpu").item() == threshold
    )


def _are_equal(a: Any, b: Any) -> Any:
    return (a == b) | (a.isnan() & b.isnan())


def _has_ties(ordered: Any, dim: int) -> bool:
    line = torch.atleast_1d(ordered).movedim(dim, 0)
    return bool(_are_equal(line[1:], line[:-1]).any())


def _sorts_without_ties(call: "AtenCall") -> bool:
    values, dim = call.args[0], call.named.get("dim", -1)
    if call.has_floats and (((values == 0) | values.isnan()) & values.signbit()).any():
        return False  # a radix sort may order these by their sign bits
    return call.named.get("stable") or not _has_ties(values.sort(dim).values, dim)


def _has_one_top_k(call: "AtenCall") -> bool:
    values, k, dim = call.args[0], call.named["k"], call.named.get("dim", -1)
    if k > 1 and not call.named.get("sorted", True):
        return False
    has_runner_up = 0 < k < torch.atleast_1d(values).size(dim)
    top = values.topk(k + has_runner_up, dim, call.named.get("largest", True)).values
    return not _has_ties(top, dim)


def _has_one_winner(call: "AtenCall") -> bool:
    """Whether the element whose index the call gives has no equal in its row."""
    values, dim = call.args[0], call.named.get("dim", -1 if call.name == "kthvalue" else None)
    if dim is None and not call.name.startswith("arg"):
        return True  # it gives no index
    if values.numel() == 0:
        return True
    rank = [call.named["k"]] if call.name == "kthvalue" else []
    values, dim = (values.flatten(), 0) if dim is None else (values, dim)
    winner = getattr(values, call.name.removeprefix("arg"))(*rank, dim, keepdim=True).values
    return not (_are_equal(values, winner).sum(dim) > 1).any()


def _writes_agree(call: "AtenCall") -> bool:
    """Whether a scattering call has one result, in whatever order its writes land."""
    given, target = call.named, call.args[0]
    if given.get("accumulate") or "reduce" in given:
        return not call.has_floats
    if "value" in given:
        return True
    if call.name == "scatter":
        dim, index, source = given["dim"], given["index"], given["src"]
        landed = target.scatter(dim, index, source).gather(dim, index)
        source = source[tuple(map(slice, index.shape))] if source.dim() else source
    elif call.name == "index_copy":
        dim, index, source = given["dim"], given["index"], given["source"]
        if index.unique().numel() == index.numel():  # spares a KV cache the copy
            return True
        landed = target.index_copy(dim, index, source).index_select(dim, index)
    else:
        indices, source = given["indices"], given["values"]
        if source.numel() == 1:
            return True
        landed = torch.ops.aten.index(torch.ops.aten.index_put(target, indices, source), indices)
    return landed.numel() == 0 or bool(_are_equal(landed, source.to(landed.device)).all())


_TIES: dict[str, Callable[["AtenCall"], bool]] = {
    **dict.fromkeys(aten_ops_with(Rounding.SELECTS_INDEX), _has_one_winner),
    "median": _has_one_winner,
    "sort": _sorts_without_ties,
    "argsort": _sorts_without_ties,
    "topk": _has_one_top_k,
    **dict.fromkeys(
        ("scatter", "index_copy", "index_put", "_index_put_impl", "_unsafe_index_put"),
        _writes_agree,
    ),
}
_CONDITIONS: dict[str, Callable[["AtenCall"], bool]] = {
    "arange": _counts_exactly,
    "div": lambda call: bool(call.named.get("rounding_mode")) and _is_integral(call),
    "threshold": _holds_threshold,
    "threshold_backward": _holds_threshold,
    **_TIES,
}
