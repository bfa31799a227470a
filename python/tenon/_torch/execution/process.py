"""The state of the process that a model can change: PyTorch's flags, and the global generators."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

Restore = Callable[[], None]
Flag = tuple[Callable[[], Any], Callable[[Any], Any]]
"""A getter and a setter."""

_backends = torch.backends
_cuda, _matmul = _backends.cuda, _backends.cuda.matmul

# Each inherits from its backend's "all" while it is "none", and that from the generic one.
_PRECISIONS = (
    ("generic", "all"),
    *((b, op) for b in ("cuda", "mkldnn") for op in ("all", "matmul", "conv", "rnn")),
)


def _attribute(owner: Any, name: str) -> Flag:
    return partial(getattr, owner, name), partial(setattr, owner, name)


def _reduction(name: str) -> Flag:
    """The attribute hides the second half of the flag, which allows split-K."""
    return getattr(torch._C, f"_get_cublas_{name}"), partial(setattr, _matmul, name)


def _autocast(device: str) -> Iterator[Flag]:
    yield partial(torch.is_autocast_enabled, device), partial(torch.set_autocast_enabled, device)
    yield partial(torch.get_autocast_dtype, device), partial(torch.set_autocast_dtype, device)


def _determinism() -> tuple[bool, bool]:
    is_on = torch.are_deterministic_algorithms_enabled()
    return is_on, torch.is_deterministic_algorithms_warn_only_enabled()


def _restore_attention_order(order: list[int]) -> None:
    """PyTorch moves cuDNN's attention to the front at a process's first call on a Hopper GPU, and
    never again (priority_order, in sdp_utils.cpp). Undoing that would change all later results."""
    first, promoted = [1, 2, 0, 3], [3, 1, 2, 0]
    was_promoted = order[:4] == first and torch._C._get_sdp_priority_order()[:4] == promoted
    if not (was_promoted and torch.cuda.is_initialized()):
        torch._C._set_sdp_priority_order(order)


_FLAGS: tuple[Flag, ...] = (
    _reduction("allow_fp16_reduced_precision_reduction"),
    _reduction("allow_bf16_reduced_precision_reduction"),
    _attribute(_matmul, "allow_fp16_accumulation"),
    *(_attribute(_backends.cudnn, name) for name in ("enabled", "benchmark", "deterministic")),
    *(_attribute(_backends.mkldnn, name) for name in ("enabled", "deterministic")),
    (_cuda.flash_sdp_enabled, _cuda.enable_flash_sdp),
    (_cuda.mem_efficient_sdp_enabled, _cuda.enable_mem_efficient_sdp),
    (_cuda.cudnn_sdp_enabled, _cuda.enable_cudnn_sdp),
    (_cuda.math_sdp_enabled, _cuda.enable_math_sdp),
    (torch._C._get_sdp_priority_order, _restore_attention_order),
    (_cuda.fp16_bf16_reduction_math_sdp_allowed, _cuda.allow_fp16_bf16_reduction_math_sdp),
    (_cuda.preferred_blas_library, _cuda.preferred_blas_library),
    (_cuda.preferred_linalg_library, _cuda.preferred_linalg_library),
    (_backends.mha.get_fastpath_enabled, _backends.mha.set_fastpath_enabled),
    (_determinism, lambda both: torch.use_deterministic_algorithms(both[0], warn_only=both[1])),
    (lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal),
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_num_threads, torch.set_num_threads),
    (torch.is_grad_enabled, torch._C._set_grad_enabled),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    *_autocast("cpu"),
    *_autocast("cuda"),
)


def remember_flags() -> Restore:
    """Returns what brings PyTorch's flags back to where they are now."""
    values = [read() for read, _ in _FLAGS]
    restore_precisions = _remember_precisions()

    def restore() -> None:
        restore_precisions()
        for (read, write), value in zip(_FLAGS, values, strict=True):
            if read() != value:
                write(value)

    return restore


def _remember_precisions() -> Restore:
    """TF32 has an old API and a new one, each with state of its own that the getters hide.

    The new getters give the inherited value, so each is read with those before it set to "none".
    The old ones raise unless the new flags agree with them.
    """
    own = {}
    for key in _PRECISIONS:
        own[key] = torch._C._get_fp32_precision_getter(*key)
        torch._C._set_fp32_precision_setter(*key, "none")
    matmul_precision = torch.get_float32_matmul_precision()
    try:
        cudnn_allows_tf32 = _backends.cudnn.allow_tf32
    except RuntimeError:
        cudnn_allows_tf32 = True

    def restore() -> None:
        torch.set_float32_matmul_precision(matmul_precision)
        torch._C._set_cudnn_allow_tf32(cudnn_allows_tf32)
        for key, precision in own.items():
            torch._C._set_fp32_precision_setter(*key, precision)

    restore()
    return restore


def remember_process() -> Restore:
    """Returns what brings the flags and every global generator back to where they are now."""
    states = [(torch.set_rng_state, torch.get_rng_state()), (random.setstate, random.getstate())]
    if torch.cuda.is_initialized():
        states.append((torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all()))
    if numpy := sys.modules.get("numpy"):
        states.append((numpy.random.set_state, numpy.random.get_state()))
    restore_flags = remember_flags()

    def restore() -> None:
        restore_flags()
        torch.clear_autocast_cache()  # it holds casts of the weights as they were
        for assign, state in states:
            assign(state)

    return restore


@contextmanager
def flags_as(restore: Restore) -> Iterator[None]:
    """For the length of a block, the flags are those that `restore` remembers."""
    undo = remember_flags()
    try:
        restore()
        yield
    finally:
        undo()
