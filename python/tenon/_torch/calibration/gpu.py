"""Describes a GPU and its libraries, as a machine file does."""

import ctypes
from contextlib import suppress
from itertools import product
from pathlib import Path

import torch

from tenon._core import Error
from tenon._machines import MachineFile
from tenon._releases import VERIFIED_CUDA
from tenon._torch.calibration.calls import Layout, Signature
from tenon._torch.calibration.probes import Prober
from tenon._torch.calibration.roles import roles_of
from tenon._torch.calibration.simulator import Simulator
from tenon._torch.execution.flags import current_flags, pytorch_set_to
from tenon._torch.execution.process import remember_flags
from tenon._torch.execution.runner import Runner
from tenon._torch.interception.aten import AtenCall

Description = dict[str, str]

FORMATS = {"float16": torch.float16, "bfloat16": torch.bfloat16, "tf32": torch.float32}
# The lowest exponent goes with the bits that a tensor core keeps, in every GPU that is known.
LOWEST_EXPONENTS = {25: -133, 24: -132, 23: -300}
FULL_RATE_FP64 = (70, 80, 90, 100)


def describe_gpu(gpu: Runner, prober: Prober, folder: Path) -> Description:
    """`folder` is for drafts."""
    description = _stated(gpu)
    capability = int(description["compute_capability"])
    if capability < 70:
        raise Error(f"{description['model']} has no tensor cores, which the simulator needs")
    shipped = MachineFile().gpu
    is_related = description["compute_capability"] == shipped["compute_capability"]
    formats = list(FORMATS) if capability >= 80 else ["float16"]
    cores = {
        name: core
        for name, core in shipped.items()
        if name.startswith("tensor_core.") and (is_related or name.partition(".")[2] in formats)
    }
    description["features"] = shipped["features"] if is_related else " ".join(formats)
    simulator = Simulator(folder, description | cores, {})
    for name in formats:
        key = f"tensor_core.{name}"
        core = _find_tensor_core(simulator, prober, name)
        # cuBLAS may take an older instruction, whose block is shorter and whose bits are the same.
        if core and not (is_related and core.split(",")[1] == cores[key].split(",")[1]):
            cores[key] = core
    return description | cores


def _stated(gpu: Runner) -> Description:
    if not gpu.side.on_gpu:
        stated = MachineFile(gpu.side.device.removeprefix("sim:")).gpu
        return {name: text for name, text in stated.items() if not name.startswith("tensor_core.")}
    properties, flags = torch.cuda.get_device_properties(gpu.device), current_flags()
    capability = 10 * properties.major + properties.minor
    pytorch = str(torch.__version__).partition("+")[0]
    if torch.version.cuda != VERIFIED_CUDA:
        pytorch += f" for CUDA {torch.version.cuda}"
    facts = {
        "model": properties.name,
        "compute_capability": capability,
        "processors": properties.multi_processor_count,
        "memory_bytes": properties.total_memory,
        "cache_bytes": properties.L2_cache_size,
        "fp32_per_fp64": 2 if capability in FULL_RATE_FP64 else 32 if capability == 75 else 64,
        "pytorch": pytorch,
        "cublas": _cublas_version() + " with another setup" * flags.get("other_cublas", False),
        "cudnn": str(torch.backends.cudnn.version())
        + " with another setup" * flags.get("other_cudnn", False),
    }
    return {name: str(value) for name, value in facts.items()}


def _cublas_version() -> str:
    """PyTorch does not tell it, but has loaded the library."""
    major = str(torch.version.cuda).partition(".")[0]
    with suppress(OSError, AttributeError):
        return str(ctypes.CDLL(f"libcublasLt.so.{major}").cublasLtGetVersion())
    return "unknown"


def _find_tensor_core(simulator: Simulator, prober: Prober, name: str) -> str | None:
    """From a matmul that is too short for its K to be split. None if no known kind fits."""
    a, b = (Layout(*x, FORMATS[name], 0) for x in (((1024, 64), (64, 1)), ((64, 1024), (1, 64))))
    outline = AtenCall(torch.ops.aten.mm.default, (a, b), {})
    roles = roles_of(outline.having(self=a.allocate("meta"), mat2=b.allocate("meta")))
    assert roles
    with pytorch_set_to({"matmul_tf32": True}):
        signature = Signature(outline, roles, remember_flags())
        sample = prober.probes(signature)[0].sample(1 << 16)
        roundings = ("nearest", "ties_away") if name == "tf32" else ("off",)
        for block, bits, tf32 in product((16, 8, 4), LOWEST_EXPONENTS, roundings):
            plan = {"tensor_core": block, "tensor_core_bits": bits, "tf32": tf32}
            if simulator.reproduces(sample, roles, plan | {"slices": 1, "lanes": 1, "chain": 0}):
                return f"{block},{bits},{LOWEST_EXPONENTS[bits]}"
    return None
