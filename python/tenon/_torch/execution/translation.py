"""From an ATen call to the Tenon op that does its arithmetic."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import torch

from tenon._op import OPS, Kind
from tenon._torch.interception.aten import AtenCall, Overload, is_plain
from tenon._torch.interception.counterparts import COUNTERPARTS
from tenon._torch.interception.exactness import names

Arguments = dict[str, Any]
Compute = Callable[[str, Arguments], list[Any]]

DTYPES = frozenset(
    getattr(torch, name)
    for name in names(
        """float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 int64 int32 int16 int8 uint64
        uint32 uint16 uint8 bool"""
    )
)


def as_they_are(results: list[Any], compute: Compute) -> list[Any]:
    return results


class Translation(NamedTuple):
    op: str
    arguments: Arguments
    finish: Callable[[list[Any], Compute], list[Any]] = as_they_are
    """From Tenon's results to ATen's. Those that it leaves out are PyTorch's to give."""


Rule = Callable[[Arguments], Translation | None]


def softmax(op: str) -> Rule:
    def rule(given: Arguments) -> Translation:
        dtype = torch.float32 if given.pop("half_to_float") else None
        return Translation(op, {**given, "dtype": dtype})

    return rule


def safe_softmax(given: Arguments) -> Translation:
    masked_rows = given["input"].isneginf().all(given["dim"], keepdim=True)
    return Translation("softmax", given, lambda y, _: [y[0].masked_fill(masked_rows, 0)])


def log_sigmoid(given: Arguments) -> Translation:
    """PyTorch's CPU keeps exp(-|input|) for its backward op, and its GPU an empty tensor."""
    values = given["input"]

    def add_buffer(results: list[Any], compute: Compute) -> list[Any]:
        if values.is_cuda:
            return [results[0], values.new_empty(0)]
        (exponents,) = compute("copysign", {"input": values, "other": -1.0})
        return results + compute("exp", {"input": exponents})

    return Translation("log_sigmoid", given, add_buffer)


def dropout_backward(given: Arguments) -> Translation:
    def scale(results: list[Any], compute: Compute) -> list[Any]:
        return compute("mul", {"input": results[0], "other": given["scale"]})

    return Translation("mul", {"input": given["grad_output"], "other": given["mask"]}, scale)


def conversion(given: Arguments) -> Translation:
    arguments = {"input": given["input"], "dtype": given.get("dtype", given["input"].dtype)}
    place = {name: given[name] for name in ("device", "memory_format") if name in given}
    unchanged = {"device": given["input"].device, "memory_format": torch.preserve_format}
    if place.items() <= unchanged.items():
        return Translation("to", arguments)
    return Translation("to", arguments, lambda results, _: [results[0].to(**place)])


def converting_copy(given: Arguments) -> Translation | None:
    target, source = given["input"], given["src"]
    if not torch.is_tensor(source):
        return None
    source = source.to(target.device) if source.is_cpu else source
    source = source if source.shape == target.shape else source.expand_as(target)
    return Translation("to", {"input": source, "dtype": target.dtype})


def sequence(op: str) -> Rule:
    """The device is left to the side, which may be a simulated one."""

    def rule(given: Arguments) -> Translation:
        numbers = {k: v for k, v in given.items() if k in ("start", "end", "step", "steps")}
        arguments = {k: v.item() if torch.is_tensor(v) else v for k, v in numbers.items()}
        dtype = given.get("dtype", torch.get_default_dtype())
        return Translation(op, {**arguments, "dtype": dtype})

    return rule


def whole_or_along(whole: str, along: str) -> Rule:
    """An op that gives one of all the elements, or else one for each slice, with its index."""
    return lambda given: Translation(along if "dim" in given else whole, given)


def index_put(given: Arguments) -> Translation:
    """A GPU's tensor takes indices, and a single value, from the CPU too."""
    device, values = given["input"].device, given["values"]
    moved = [x.to(device) if x is not None and x.is_cpu else x for x in given["indices"]]
    values = values.to(device) if values.is_cpu and values.dim() == 0 else values
    return Translation("index_put", {**given, "indices": moved, "values": values})


def batch_norm(result_count: int) -> Rule:
    """A CPU calls native_batch_norm where a GPU may call cuDNN. Tenon's batch_norm knows when."""

    def add_empty(results: list[Any], _: Compute) -> list[Any]:
        return results + [results[0].new_empty(0) for _ in range(len(results), result_count)]

    def rule(given: Arguments) -> Translation:
        op = "batch_norm_with_statistics" if given.get("training") else "batch_norm"
        return Translation(op, given, add_empty)

    return rule


def native_batch_norm_backward(given: Arguments) -> Translation:
    """On a CPU this op also stands for cuDNN's, which a GPU calls by another name."""
    is_native = given["input"].is_cuda
    return Translation("native_batch_norm_backward" if is_native else "batch_norm_backward", given)


def scaled_mm_v2(given: Arguments) -> Translation | None:
    """`torch.nn.functional.scaled_mm`, with one scale for each tensor or for each row."""
    recipes = [list(given.pop(name)) for name in ("recipe_a", "recipe_b")]
    layouts = [given.pop(name, ()) for name in ("swizzle_a", "swizzle_b", "contraction_dim")]
    scales = {name: given[name][0] for name in ("scale_a", "scale_b") if len(given[name]) == 1}
    is_rowwise = any(scale.numel() != 1 for scale in scales.values())
    if len(scales) < 2 or recipes != [[int(is_rowwise)]] * 2 or any(map(any, layouts)):
        return None
    return Translation("_scaled_mm", given | scales)


def attention(given: Arguments) -> Translation:
    given["enable_gqa"] = given["query"].shape[-3:-2] > given["key"].shape[-3:-2]
    if "grad_out" not in given:
        return Translation("scaled_dot_product_attention", given)
    count = len(given.get("output_mask", "qkv"))  # only one kernel gives the mask's gradient
    return Translation("scaled_dot_product_attention_backward", given, lambda dx, _: dx[:count])


def interpolation(name: str) -> Rule:
    """An ATen op's name holds the mode, as _upsample_nearest_exact2d_backward's does."""
    mode = re.findall(r"upsample_(\D+)", name)[0].replace("_", "-")

    def rule(given: Arguments) -> Translation:
        if "scales" in given:
            given["scales_w"] = given.pop("scales")
        size, arguments = given.pop("output_size"), {"mode": mode, "antialias": "_aa" in name}
        if "grad_output" in given:
            return Translation("interpolate_backward", {**given, **arguments})
        return Translation("interpolate", {**given, **arguments, "size": size})

    return rule


def distance(given: Arguments) -> Translation:
    by_matmul = "use_mm_for_euclid_dist"
    modes = f"{by_matmul}_if_necessary", by_matmul, f"donot_{by_matmul}"
    return Translation("cdist", {**given, "compute_mode": modes[given.get("compute_mode", 0)]})


def recurrent(op: str) -> Rule:
    def rule(given: Arguments) -> Translation:
        del given["dropout"], given["train"]  # a call that drops values is random, and never here
        if op == "lstm":
            given["hx"], given["cx"] = given["hx"]
        return Translation(op, given)

    return rule


def cudnn_rnn(given: Arguments) -> Translation | None:
    if given["batch_sizes"]:
        return None
    shared = "input", "hx", "cx", "num_layers", "bidirectional", "batch_first"
    arguments = {name: given[name] for name in shared if name in given}
    has_biases = given["weight_stride0"] >= 4
    op = ("rnn_relu", "rnn_tanh", "lstm", "gru")[given["mode"]]
    return Translation(op, {**arguments, "params": given["weight"], "has_biases": has_biases})


# The ATen ops that need more than the op table's renaming of their arguments, which comes first.
RULES: dict[str, Rule] = {
    "_softmax": softmax("softmax"),
    "_log_softmax": softmax("log_softmax"),
    "_safe_softmax": safe_softmax,
    "log_sigmoid_forward": log_sigmoid,
    "native_dropout_backward": dropout_backward,
    "_to_copy": conversion,
    "copy": converting_copy,
    "arange": sequence("arange"),
    "linspace": sequence("linspace"),
    "max": whole_or_along("amax", "max"),
    "min": whole_or_along("amin", "min"),
    "median": whole_or_along("median", "median_dim"),
    **dict.fromkeys(("index_put", "_index_put_impl", "_unsafe_index_put"), index_put),
    **{op: recurrent(op) for op in ("lstm", "gru", "rnn_tanh", "rnn_relu")},
    "_cudnn_rnn": cudnn_rnn,
    "native_batch_norm": batch_norm(3),
    "_native_batch_norm_legit": batch_norm(3),
    "_native_batch_norm_legit_no_training": batch_norm(3),
    "cudnn_batch_norm": batch_norm(4),
    "native_batch_norm_backward": native_batch_norm_backward,
    "cudnn_batch_norm_backward": lambda given: Translation(
        "batch_norm_backward", {**given, "train": True}
    ),
    "_scaled_mm_v2": scaled_mm_v2,
    **{name: attention for name in COUNTERPARTS if name.startswith("_scaled_dot_product")},
    **{name: interpolation(name) for name in COUNTERPARTS if "upsample" in name},
    "_cdist_forward": distance,
    "_euclidean_dist": lambda given: distance({**given, "compute_mode": 1}),
}

# The rules that do no work of their own, and look at no number's value. What one decides for a call
# holds for all calls of the same dtypes and devices, unless the op then refuses their shapes.
_STEADY_RULES = names("_softmax _log_softmax _to_copy copy max min")


@cache
def _rule_for(overload: Overload) -> tuple[Rule | None, dict[str, str]]:
    """And the op's name for each argument that it takes."""
    if overload.is_tenons:
        return partial(Translation, overload.name), {key: key for key in overload.keys}
    counterpart = COUNTERPARTS.get(overload.name)
    as_it_is = partial(Translation, counterpart.op.__name__) if counterpart else None
    renames = {"self": "input", **(counterpart.renames if counterpart else {})}
    taken = {key: renames.get(key, key) for key in overload.keys if key not in overload.out_keys}
    return RULES.get(overload.name, as_it_is) if overload.is_aten else None, taken


def plain_translation(overload: Overload) -> tuple[str, list[str]] | None:
    """The op and its names for the arguments, if renaming those is all that translation does."""
    rule, taken = _rule_for(overload)
    names = list(taken.values())
    if rule is None or overload.name in RULES or "reduction" in names:
        return None
    return COUNTERPARTS[overload.name].op.__name__, names


def steady_names(overload: Overload) -> dict[str, str] | None:
    """The op's name for each argument, if one call's translation holds for the calls like it."""
    is_steady = overload.is_tenons or overload.name in _STEADY_RULES or plain_translation(overload)
    return _rule_for(overload)[1] if is_steady else None


def translate(call: AtenCall) -> Translation | None:
    """None if Tenon lacks the op or one of its arguments. It may still refuse their values."""
    rule, taken = _rule_for(call.overload)
    if rule is None or call.is_random or not all(map(is_readable, call.tensors)):
        return None
    given = {taken[k]: v for k, v in call.named.items() if v is not None and taken.get(k)}
    if isinstance(given.get("reduction"), int):  # a loss's, which ATen numbers
        given["reduction"] = dict(enumerate(("none", "mean", "sum"))).get(given["reduction"], "")
    translation = rule(given)
    if translation is None:
        return None
    kinds, arguments = OPS[translation.op].kinds, translation.arguments
    for name, value in arguments.items():
        if name not in kinds or not fits(kinds[name], value):
            return None
        if isinstance(value, torch.Tensor) and value.device != call.device:
            if kinds[name] != Kind.OPERAND or value.dim() or not value.is_cpu:
                return None  # for PyTorch to refuse
            arguments[name] = value.item()  # which is how a GPU takes it
    return translation


def is_readable(tensor: Any) -> bool:
    return is_plain(tensor) and tensor.dtype in DTYPES and (tensor.is_cpu or tensor.is_cuda)


_TAKE_TENSORS = frozenset({Kind.TENSOR, Kind.UPDATED_TENSOR, Kind.OPERAND})


def fits(kind: int, value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return kind in _TAKE_TENSORS
    if isinstance(value, torch.dtype):
        return value in DTYPES
    if kind == Kind.OPERAND and isinstance(value, int):
        return value < 2**63  # PyTorch takes a larger one as a uint64
    return kind not in (Kind.TENSOR, Kind.UPDATED_TENSOR) and not isinstance(value, complex)
