"""Gives each contender a process, so that its allocator and its threads meet no other's."""

import importlib
import multiprocessing
import os
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from contender import Contender, Setup
from tenon._bench_command import KEEP_FREED_MEMORY
from tenon._core import bench_wait_until_idle

CONTENDERS = {
    "tenon": ("tenon_contender", "Tenon"),
    "baseline": ("tenon_contender", "Tenon"),
    "native": ("tenon_contender", "Native"),
    "eager": ("torch_contender", "Eager"),
    "compile": ("torch_contender", "Compiled"),
    "tenon in Python": ("python_programs", "Tenon"),
    "eager in Python": ("python_programs", "Eager"),
    "llama.cpp-bf16": ("llama_cpp_contender", "Bfloat16"),
    "llama.cpp-f16": ("llama_cpp_contender", "Float16"),
    "llama.cpp-q8_0": ("llama_cpp_contender", "Int8"),
    "dgemm": ("openblas_contender", "Dgemm"),
    "sgemm": ("openblas_contender", "Sgemm"),
}

resident: Contender


def move_in(name: str, setup: Setup) -> None:
    global resident
    module, contender = CONTENDERS[name]
    resident = getattr(importlib.import_module(module), contender)(setup)


def serve(method: str, *arguments: object) -> Any:
    answer = getattr(resident, method)(*arguments)
    if not resident.setup.on_gpu:
        bench_wait_until_idle()
    return answer


def environment_of(name: str, setup: Setup) -> Mapping[str, str]:
    """Each peer at its best: PyTorch keeps freed memory, and OpenBLAS picks its own kernel."""
    forced = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {key: value for key, value in os.environ.items() if key not in forced}
    environment["OPENBLAS_NUM_THREADS"] = str(setup.threads)
    if name in ("eager", "compile"):
        environment |= KEEP_FREED_MEMORY
    return environment


def replace_environment(environment: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)


class Worker:
    """Raises ImportError if the contender is not installed."""

    def __init__(self, name: str, setup: Setup) -> None:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        own = dict(os.environ)
        replace_environment(environment_of(name, setup))
        started = self.pool.submit(move_in, name, setup)
        replace_environment(own)
        started.result()

    def ask(self, method: str, *arguments: object) -> Any:
        return self.pool.submit(serve, method, *arguments).result()
