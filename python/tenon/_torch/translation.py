"""From an ATen call to the Tenon op that does its arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from tenon._op import OPS, Kind
from tenon._torch.aten import AtenCall, is_plain

Arguments = dict[str, Any]
Compute = Callable[[str, Arguments], list[Any]]


@dataclass(frozen=True)
class Translation:
    op: str
    arguments: Arguments
    finish: Callable[[list[Any], Compute], list[Any]] = lambda results, compute: results
    """From Tenon's results to ATen's. Those that it leaves out are PyTorch's to give."""
    may_use_cudnn: bool = False
    """In a kernel that is not modelled, so that no bits can be claimed."""


Rule = Callable[[Arguments], Translation | None]


def same_as(op: str, **renames: str | None) -> Rule:
    """An op with the same arguments, apart from those that are renamed or, by None, left out."""

    def rule(given: Arguments) -> Translation:
        names = {name: renames.get(name, name) for name in given}
        return Translation(op, {new: given[old] for old, new in names.items() if new})

    return rule


def softmax(op: str) -> Rule:
    def rule(given: Arguments) -> Translation:
        dtype = torch.float32 if given.pop("half_to_float") else None
        return Translation(op, {**given, "dtype": dtype})

    return rule


def safe_softmax(given: Arguments) -> Translation:
    masked_rows = given["input"].isneginf().all(given["dim"], keepdim=True)
    return Translation("softmax", given, lambda y, _: [y[0].masked_fill(masked_rows, 0)])


def reversed_sub(given: Arguments) -> Translation:
    return Translation("sub", {**given, "input": given["other"], "other": given["input"]})


def conversion(given: Arguments) -> Translation | None:
    stays = given.get("device", given["input"].device) == given["input"].device
    keeps_layout = given.get("memory_format", torch.preserve_format) == torch.preserve_format
    arguments = {"input": given["input"], "dtype": given.get("dtype", given["input"].dtype)}
    return Translation("to", arguments) if stays and keeps_layout else None


def convolution(given: Arguments) -> Translation | None:
    del given["output_padding"]
    if given.pop("transposed"):
        return None
    if given["weight"].dim() != 3:
        return Translation("conv2d", given)
    for name in ("input", "weight"):  # one row high, as PyTorch runs it
        given[name] = given[name].contiguous().unsqueeze(2)
    for name, neutral in (("stride", 1), ("padding", 0), ("dilation", 1)):
        given[name] = [neutral, *given[name]]
    return Translation("conv2d", given, lambda results, _: [results[0].squeeze(2)])


def batch_norm(result_count: int, **renames: str) -> Rule:
    """A CPU calls native_batch_norm where a GPU may call cuDNN. Tenon's batch_norm knows when."""

    def rule(given: Arguments) -> Translation:
        arguments = {renames.get(name, name): value for name, value in given.items()}
        stateless = {k: v for k, v in arguments.items() if not k.startswith("running_")}

        def add_statistics(results: list[Any], compute: Compute) -> list[Any]:
            if arguments.get("training"):
                results += compute("native_batch_norm", stateless)[1:]
            return results + [results[0].new_empty(0) for _ in range(len(results), result_count)]

        return Translation("batch_norm", arguments, add_statistics)

    return rule


def batch_norm_backward(given: Arguments) -> Translation:
    cudnn_could = "weight" in given and given["input"].dim() > 2 and given["train"]
    return Translation("native_batch_norm_backward", given, may_use_cudnn=cudnn_could)


def cudnn_batch_norm_backward(given: Arguments) -> Translation:
    renames = {"grad_output": "grad_out", "save_var": "save_invstd", "epsilon": "eps"}
    del given["reserveSpace"]
    return batch_norm_backward({renames.get(k, k): v for k, v in given.items()} | {"train": True})


def attention(given: Arguments) -> Translation:
    for name in ("compute_log_sumexp", "return_debug_mask"):
        given.pop(name, None)
    if "attn_bias" in given:
        given["attn_mask"] = given.pop("attn_bias")
    given["enable_gqa"] = given["query"].shape[-3:-2] > given["key"].shape[-3:-2]
    return Translation("scaled_dot_product_attention", given)


# Any other op goes to Tenon's of the same name.
RULES: dict[str, Rule] = {
    "mm": same_as("matmul", mat2="other"),
    "mv": same_as("matmul", vec="other"),
    "dot": same_as("matmul", tensor="other"),
    "linalg_vector_norm": same_as("vector_norm"),
    "_adaptive_avg_pool2d": same_as("adaptive_avg_pool2d"),
    "_fused_rms_norm": same_as("rms_norm"),
    "native_group_norm": same_as("group_norm", group="num_groups", N=None, C=None, HxW=None),
    "reciprocal": lambda given: Translation("div", {"input": 1.0, "other": given["input"]}),
    "rsub": reversed_sub,
    "_softmax": softmax("softmax"),
    "_log_softmax": softmax("log_softmax"),
    "_safe_softmax": safe_softmax,
    "_to_copy": conversion,
    "convolution": convolution,
    "native_batch_norm": batch_norm(3),
    "_native_batch_norm_legit": batch_norm(3),
    "_native_batch_norm_legit_no_training": batch_norm(3),
    "cudnn_batch_norm": batch_norm(4, exponential_average_factor="momentum", epsilon="eps"),
    "native_batch_norm_backward": batch_norm_backward,
    "cudnn_batch_norm_backward": cudnn_batch_norm_backward,
    "_scaled_dot_product_flash_attention_for_cpu": attention,
    "_scaled_dot_product_flash_attention": attention,
    "_scaled_dot_product_efficient_attention": attention,
    "_scaled_dot_product_cudnn_attention": attention,
}


def translate(call: AtenCall) -> Translation | None:
    """None if Tenon lacks the op or one of its arguments. It may still refuse their values."""
    if call.function.namespace != "aten" or not all(map(is_plain, call.tensors)):
        return None
    rule = RULES.get(call.name, same_as(call.name))
    given = {"input" if k == "self" else k: v for k, v in call.named.items() if v is not None}
    translation = rule(given) if call.name in RULES or call.name in OPS else None
    if translation is None or not set(translation.arguments) <= set(OPS[translation.op].kinds):
        return None
    kinds, on_gpu = OPS[translation.op].kinds, any(tensor.is_cuda for tensor in call.tensors)
    for name, value in translation.arguments.items():
        if on_gpu and kinds[name] == Kind.OPERAND and torch.is_tensor(value) and not value.is_cuda:
            translation.arguments[name] = value.item()  # which is how a GPU takes it
    return translation
