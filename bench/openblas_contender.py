"""OpenBLAS's side, as NumPy bundles it."""

import ctypes
import functools
from pathlib import Path

import numpy
from contender import Contender, Setup, digest_step
from libtenon import Library
from workloads import Data, Workload


def openblas_configuration() -> str:
    """Its version and the kernel that it chose, from the library that NumPy loaded."""
    paths = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    for library in (ctypes.CDLL(path) for path in paths if "openblas" in Path(path).name):
        for name in ("scipy_openblas_get_config64_", "openblas_get_config"):
            if get := getattr(library, name, None):
                get.restype = ctypes.c_char_p
                return " ".join(get().decode().split())
    raise ImportError("NumPy does not use OpenBLAS")


class Sgemm(Contender):
    dtype = "float32"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.library = Library(setup.build, setup.device)
        self.configuration = openblas_configuration()

    def describe(self) -> str:
        return self.configuration

    def prepare(self, workload: Workload) -> list[float]:
        a, b = (
            numpy.array(
                self.library.values(self.library.random(data, seed), 1), self.dtype
            ).reshape(data.shape)
            for seed, data in enumerate(workload.tensors.values())
            if isinstance(data, Data)
        )
        self.library.release()
        result = a @ b
        self.work = functools.partial(numpy.matmul, a, b, out=result)
        return list(map(float, result.flat[:: digest_step(result.size)]))


class Dgemm(Sgemm):
    dtype = "float64"
