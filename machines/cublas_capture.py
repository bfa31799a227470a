"""What cuBLAS would launch for many calls, learnt in microseconds each by cublas_capture.c."""

import ctypes
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from machines.gemm_kinds import VECTOR_BYTES, Ints, Kind, Sizes

# The structs of cublas_capture.c.
OPERAND = np.dtype([("operation", "i4"), ("leading", "i4"), ("batch_stride", "i8")])
_NUMBERS = "type", "allows_tf32", "has_bias", "byte_offset", "batch", "m", "n", "k"
CALL = np.dtype([*((name, "i4") for name in _NUMBERS), *((name, OPERAND) for name in "abc")])
KERNEL = np.dtype([("name", "u8"), ("grid", "u4", 3), ("block", "u4", 3)])
_CHOSEN = "status", "algorithm", "splits", "option"
ANSWER = np.dtype([*((name, "i4") for name in _CHOSEN), ("kernels", KERNEL, 3)])

CUDA_TYPES = {"float32": 0, "float16": 2, "bfloat16": 14}
# The first two dims of these kernels' grids only count tiles of the output, and are stored as 0.
TILED = re.compile(
    "nvjet|xmma(?!.*segment_k_on)|cutlass|splitKreduce|epilogue|scal_|largek|gemmSN|magma"
)

Triple = tuple[int, int, int]


class Observed(NamedTuple):
    """All that decides a call's order of arithmetic. A call that failed has no launches."""

    launches: tuple[tuple[str, Triple, Triple], ...]  # names, grids and blocks
    splits: int
    option: int


# nvjet has hundreds of tile shapes, all with one order, so the first one seen stands for the rest.
_first_nvjet: dict[tuple[str, int], Observed] = {}


def compile_library(folder: Path) -> Path:
    toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
    source, library = Path(__file__).with_suffix(".c"), folder / "cublas_capture.so"
    flags = "-O2", "-shared", "-fPIC", f"-I{toolkit / 'include'}"
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    return library


class Capturer:
    """Uses the cuBLAS of PyTorch's wheel. A process can have only one."""

    def __init__(self, library: Path) -> None:
        import nvidia

        folder = Path(next(iter(nvidia.__path__)), "cu13", "lib")
        for needed in ("libcuda.so.1", folder / "libcublasLt.so.13", folder / "libcublas.so.13"):
            ctypes.CDLL(str(needed), ctypes.RTLD_GLOBAL)
        self._library = ctypes.CDLL(str(library))
        if status := self._library.start():
            raise RuntimeError(f"CUDA or cuBLAS failed to start, with status {status}")

    def observe(self, kind: Kind, dims: Ints) -> list[Observed]:
        calls, answers = _calls(kind, kind.sizes(dims)), np.zeros(len(dims), ANSWER)
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in (answers, calls))
        self._library.capture(*pointers, len(calls))
        kernels = answers["kernels"]
        for address in np.unique(kernels["name"]).tolist():
            if address and TILED.search(_name_at(address)):
                kernels["grid"][kernels["name"] == address, :2] = 0
        return list(map(_observed, answers.view(f"V{ANSWER.itemsize}").tolist()))


def _calls(kind: Kind, sizes: Sizes) -> Any:
    """cuBLAS is column-major, so it is asked for b^T @ a^T."""
    calls = np.zeros(len(sizes.m), CALL)
    calls["type"], calls["allows_tf32"] = CUDA_TYPES[kind.dtype], kind.format == "tf32"
    calls["has_bias"] = kind.form == "bias"
    calls["batch"], calls["m"], calls["n"], calls["k"] = sizes.batch, sizes.n, sizes.m, sizes.k
    # An alignment is brought about by the addresses alone, with padded leading dims.
    calls["byte_offset"] = sizes.alignment % VECTOR_BYTES
    multiple = np.where(sizes.alignment, VECTOR_BYTES // kind.element_bytes, 1)
    counts = sizes.k * sizes.n, sizes.m * sizes.k, sizes.m * sizes.n
    operands = zip("abc", kind.layout + "n", kind.leading_names, counts, strict=True)
    for name, letter, leading_name, count in operands:
        length = getattr(sizes, leading_name)
        leading = length + -length % multiple
        calls[name]["operation"], calls[name]["leading"] = letter == "t", leading
        calls[name]["batch_stride"] = count // length * leading
    return calls


@cache
def _name_at(address: int) -> str:
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name = ctypes.string_at(address)
    return str((demangle(name, None, None, None) or name).decode())


@cache
def _observed(answer: bytes) -> Observed:
    status, _, splits, option, kernels = np.frombuffer(answer, ANSWER)[0].item()
    launches = tuple(
        (_name_at(name), tuple(grid.tolist()), tuple(block.tolist()))
        for name, grid, block in kernels.tolist()
        if name and not status
    )
    if launches and launches[0][0].startswith("nvjet"):
        family = re.sub(r"_\d+x\d+|_[hv]_|coop[AB]_|.$", "", launches[0][0])
        return _first_nvjet.setdefault((family, splits), Observed(launches, splits, option))
    return Observed(launches, splits, option)
