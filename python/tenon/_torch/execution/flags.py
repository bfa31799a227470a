"""PyTorch's flags, as Tenon's settings."""

import os
import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import _C

from tenon._context import Context
from tenon._releases import VERIFIED, VERIFIED_CUDA, VERIFIED_CUDNN
from tenon._side import FLAGS
from tenon._torch.execution.attention import permit_backends, permitted_backends
from tenon._torch.execution.process import remember_flags

_matmul, _cudnn, _onednn = torch.backends.cuda.matmul, torch.backends.cudnn, torch.backends.mkldnn
_precision = _C._get_fp32_precision_getter
_CUBLASLT = int(_C._BlasBackend.Cublaslt)
_REDUCTIONS = {
    torch.float16: "allow_fp16_reduced_precision_reduction",
    torch.bfloat16: "allow_bf16_reduced_precision_reduction",
}

# Variables that steer a library's choice of kernel, with the values that change nothing on an H100.
_CUBLAS_VARIABLES = {
    "CUBLAS_WORKSPACE_CONFIG": (":4096:8",),
    "CUBLASLT_WORKSPACE_SIZE": ("1024",),
    "CUBLAS_EMULATE_SINGLE_PRECISION": ("0",),
    "CUBLAS_EMULATE_DOUBLE_PRECISION": ("0",),
    "DISABLE_ADDMM_CUDA_LT": ("0",),
    "NVIDIA_TF32_OVERRIDE": (),
}
_CUDNN_VARIABLES = {
    "CUDNN_CONV_WSCAP_DBG": (),
    "CUDNN_ERRATA_JSON_FILE": (),
    "NVIDIA_TF32_OVERRIDE": (),
    "TORCH_CUDNN_USE_HEURISTIC_MODE_B": ("0",),
    "TORCH_CUDNN_V8_API_DISABLED": ("0",),
}


def installed_flags() -> dict[str, bool]:
    """Those that the installation and the environment decide, where they differ from the usual."""
    others = {
        "other_pytorch": _is_other_release(),
        "other_cublas": _is_any_set(_CUBLAS_VARIABLES),
        "other_cudnn": _is_other_cudnn() or _is_any_set(_CUDNN_VARIABLES),
    }
    flags = {name: True for name, is_on in others.items() if is_on}
    if os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":  # cuBLAS and cuDNN obey it over PyTorch
        flags |= {"matmul_tf32": False, "conv_tf32": False}
    return flags


def matmuls_use_tf32() -> bool:
    return bool(_precision("cuda", "matmul") == "tf32")


def switched_flags(dtype: Any, is_recurrent: bool) -> dict[str, bool]:
    """Those that a program can switch between two calls. PyTorch's own getters are the quickest."""
    reduces, splits_k = _reduction(dtype)
    is_deterministic = _C._get_deterministic_algorithms()
    flags = {
        "matmul_tf32": matmuls_use_tf32(),
        "conv_tf32": _precision("cuda", "rnn" if is_recurrent else "conv") == "tf32",
        "cudnn": _C._get_cudnn_enabled(),
        "reduced_precision_reduction": reduces,
    }
    if not splits_k:
        flags["split_k"] = False
    if is_deterministic:
        flags["atomics"] = False
    usually_off = {
        "fp16_accumulation": _C._get_cublas_allow_fp16_accumulation(),
        "prefer_cublaslt": _prefers_cublaslt(),
        "cudnn_benchmark": _C._get_cudnn_benchmark(),
        "deterministic": is_deterministic or _C._get_cudnn_deterministic(),
        "flush_denormal": sys.float_info.min / 2 == 0,  # PyTorch has no getter for it
        "onednn_reduced_precision": _onednn_may_round(),
        "other_cublas": _is_cublas_steered(),
    }
    if any(usually_off.values()):
        flags |= {name: True for name, is_on in usually_off.items() if is_on}
    return flags


def current_flags(dtype: Any = None, is_recurrent: bool = False) -> dict[str, bool]:
    """As they bear on a call in `dtype`. Beyond the first four, only those that were changed."""
    return switched_flags(dtype, is_recurrent) | installed_flags()


def current_cpu() -> dict[str, Any]:
    """What the bits of PyTorch's CPU kernels depend on."""
    capability = torch.backends.cpu.get_cpu_capability().lower()
    isa = capability if capability in ("avx2", "avx512") else "scalar"
    if platform.machine() in ("aarch64", "arm64"):
        isa = "neon"
    return {"isa": isa, "threads": torch.get_num_threads()}


def flags_for_any_dtype() -> dict[str, Any]:
    """PyTorch has a reduction flag for each 16-bit dtype, and one setting cannot stand for both."""
    flags: dict[str, Any] = {**current_flags(), "attention": permitted_backends()}
    if _reduction(torch.float16) != _reduction(torch.bfloat16):
        flags["other_cublas"] = True
    return flags


def _reduction(dtype: Any) -> tuple[bool, bool]:
    """Whether cuBLAS may add partial sums in 16 bits, and whether it may split K at all."""
    flags: tuple[bool, bool] = (
        _C._get_cublas_allow_bf16_reduced_precision_reduction()
        if dtype == torch.bfloat16
        else _C._get_cublas_allow_fp16_reduced_precision_reduction()
    )
    return flags


def _prefers_cublaslt() -> bool:
    return int(_C._get_blas_preferred_backend()) == _CUBLASLT


def _onednn_may_round() -> bool:
    """oneDNN takes up a lower precision only on a CPU that has instructions for it."""
    wanted = _precision("mkldnn", "matmul"), _precision("mkldnn", "conv")
    return bool(
        _C._get_mkldnn_enabled()
        and (
            ("bf16" in wanted and torch.ops.mkldnn._is_mkldnn_bf16_supported())
            or ("tf32" in wanted and torch.cpu._is_amx_fp16_supported())
        )
    )


def _is_other_release() -> bool:
    """A build for another CUDA has other math functions in its kernels."""
    is_other_gpu_build = torch.version.hip or torch.version.cuda not in (None, VERIFIED_CUDA)
    return bool(str(torch.__version__).partition("+")[0] != VERIFIED or is_other_gpu_build)


def _is_cublas_steered() -> bool:
    is_tuned = torch.backends.cuda.is_built() and torch.cuda.tunable.is_enabled()
    return is_tuned or _C._get_sm_carveout_experimental() is not None


@cache
def _is_other_cudnn() -> bool:
    return bool(_cudnn.is_available() and torch._C._cudnn.getVersionInt() != VERIFIED_CUDNN)


def _is_any_set(variables: Mapping[str, tuple[str, ...]]) -> bool:
    return any(os.environ.get(name) not in (None, *usual) for name, usual in variables.items())


def is_true(flag: str, value: Any) -> bool:
    """In any spelling that the library takes."""
    return Context(**{flag: value}).settings[flag] == "true"


def flags_among(settings: Mapping[str, Any]) -> dict[str, Any]:
    """As a case file holds them."""
    return {k: v if k == "attention" else is_true(k, v) for k, v in settings.items() if k in FLAGS}


@contextmanager
def pytorch_set_to(settings: Mapping[str, Any]) -> Iterator[None]:
    """Sets PyTorch's flags for the length of a block, and then puts back exactly what it found."""
    if not settings:
        yield
        return
    restore = remember_flags()
    try:
        for name, assign in _SETTERS.items():
            if name in settings:
                assign(is_true(name, settings[name]))
        if "attention" in settings:
            permit_backends(Context(attention=settings["attention"]).settings["attention"])
        if threads := int(settings.get("threads", 0)):
            torch.set_num_threads(threads)
        yield
    finally:
        restore()


# TF32 is set through both APIs: `fp32_precision` decides, and reading `allow_tf32`, as a model may,
# raises unless the two agree.
def _set_matmul_tf32(is_on: bool) -> None:
    _matmul.allow_tf32 = is_on
    _matmul.fp32_precision = "tf32" if is_on else "ieee"


def _set_conv_tf32(is_on: bool) -> None:
    _cudnn.allow_tf32 = is_on
    _cudnn.conv.fp32_precision = _cudnn.rnn.fp32_precision = "tf32" if is_on else "ieee"


# Reducing in 16 bits implies split-K, and PyTorch refuses the one without the other.
def _set_reduced_precision_reduction(is_on: bool) -> None:
    for dtype, name in _REDUCTIONS.items():
        setattr(_matmul, name, (is_on, is_on or _reduction(dtype)[1]))


def _set_split_k(is_on: bool) -> None:
    for dtype, name in _REDUCTIONS.items():
        setattr(_matmul, name, (is_on and _reduction(dtype)[0], is_on))


def _set_prefer_cublaslt(is_on: bool) -> None:
    if torch.backends.cuda.is_built() and is_on != _prefers_cublaslt():
        torch.backends.cuda.preferred_blas_library("cublaslt" if is_on else "cublas")


def _set_deterministic(is_on: bool) -> None:
    _cudnn.deterministic = is_on
    if not is_on and torch.are_deterministic_algorithms_enabled():
        torch.use_deterministic_algorithms(False)


def _set_onednn_reduced_precision(is_on: bool) -> None:
    _onednn.matmul.fp32_precision = _onednn.conv.fp32_precision = "bf16" if is_on else "ieee"


# The flags that say which versions are installed have no setter.
_SETTERS: dict[str, Callable[[bool], Any]] = {
    "matmul_tf32": _set_matmul_tf32,
    "conv_tf32": _set_conv_tf32,
    "cudnn": lambda is_on: setattr(_cudnn, "enabled", is_on),
    "reduced_precision_reduction": _set_reduced_precision_reduction,
    "split_k": _set_split_k,
    "fp16_accumulation": lambda is_on: setattr(_matmul, "allow_fp16_accumulation", is_on),
    "prefer_cublaslt": _set_prefer_cublaslt,
    "cudnn_benchmark": lambda is_on: setattr(_cudnn, "benchmark", is_on),
    "deterministic": _set_deterministic,
    "atomics": lambda is_on: torch.use_deterministic_algorithms(not is_on),
    "flush_denormal": torch.set_flush_denormal,
    "onednn_reduced_precision": _set_onednn_reduced_precision,
}


def describe_machine(device: Any) -> dict[str, Any]:
    on_gpu = device.type == "cuda"
    variables = (*_CUBLAS_VARIABLES, *_CUDNN_VARIABLES) if on_gpu else ()
    return {
        "torch": str(torch.__version__),
        "cuda": torch.version.cuda if on_gpu else None,
        "cudnn_version": _cudnn.version() if on_gpu else None,
        "gpu": torch.cuda.get_device_name(device) if on_gpu else None,
        "cpu_capability": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        **{name: os.environ[name] for name in variables if name in os.environ},
    }
