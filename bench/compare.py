"""Runs `tenon bench`, and times each of its rows again in PyTorch, in the same way.

On the CPU, products that Tenon accumulates in double are also timed in OpenBLAS's dgemm, which
NumPy bundles. Options other than those below go to `tenon bench`.
"""

import argparse
import ast
import csv
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

Work = Callable[[], object]

WARM_UPS = 2
FEWEST_SAMPLES = 5
MOST_SAMPLES = 21
ENOUGH_SECONDS = 1.0

DGEMM = """
import numpy, statistics, sys, timeit
m, k, n = map(int, sys.argv[1:])
a, b = numpy.random.randn(m, k), numpy.random.randn(k, n)
print(statistics.median(timeit.repeat(lambda: a @ b, number=1, repeat=11)[2:]))
"""


@dataclass(frozen=True)
class Row:
    op: str
    argument: str
    dtype: str
    shape: tuple[int, ...]
    layout: str
    kernel: str
    accumulator: str
    math: str
    seconds: float
    rate: float
    unit: str
    ceiling: float

    @staticmethod
    def parse(fields: dict[str, str]) -> "Row":
        numbers = {name: float(fields[name]) for name in ("seconds", "rate", "ceiling")}
        shape = tuple(map(int, fields["shape"].split("x")))
        values: dict[str, Any] = {**fields, **numbers, "shape": shape}
        return Row(**values)

    def keywords(self) -> dict[str, Any]:
        name, _, value = self.argument.partition("=")
        return {name: ast.literal_eval(value.capitalize())} if name else {}

    def label(self) -> str:
        shape = "x".join(map(str, self.shape)) + (" nhwc" if self.layout == "channels_last" else "")
        return f"{self.op + ' ' + self.argument:38} {self.dtype:8} {shape:20}"


def product_work(row: Row, random: Callable[..., torch.Tensor]) -> Work | None:
    m, k, n = row.shape
    a, b, weight, bias = random(m, k), random(k, n), random(n, k), random(n)
    torch.backends.cuda.matmul.allow_tf32 = row.math == "tf32"
    works: dict[str, Work] = {
        "matmul": lambda: a @ b,
        "addmm": lambda: torch.addmm(bias, a, b),
        "linear": lambda: torch.nn.functional.linear(a, weight, bias),
    }
    return works.get(row.op)


def norm_work(row: Row, x: torch.Tensor) -> Work:
    dtype = torch.promote_types(x.dtype, torch.float32)
    weight, bias, mean, var = torch.rand(4, row.shape[1], dtype=dtype, device=x.device)
    training = row.argument.endswith("true")
    if row.op == "batch_norm":
        return lambda: torch.nn.functional.batch_norm(x, mean, var, weight, bias, training)
    if row.op == "native_batch_norm":
        return lambda: torch.native_batch_norm(x, weight, bias, mean, var, training, 0.1, 1e-5)
    gradient = torch.randn_like(x)
    backward = torch.ops.aten.native_batch_norm_backward
    return lambda: backward(gradient, x, weight, None, None, mean, var, training, 1e-5, [True] * 3)


def torch_work(row: Row, device: str) -> Work | None:
    dtype = getattr(torch, "float32" if row.dtype == "tf32" else row.dtype)

    def random(*shape: int) -> torch.Tensor:
        return torch.randn(shape, dtype=dtype, device=device)

    if row.unit == "TFLOP/s" and row.op != "conv2d":
        return product_work(row, random)
    layout = torch.channels_last if row.layout == "channels_last" else torch.contiguous_format
    x = random(*row.shape).contiguous(memory_format=layout)
    if "batch_norm" in row.op:
        return norm_work(row, x)
    if row.op == "to":
        return lambda: x.to(torch.float16 if dtype == torch.float32 else torch.float32)
    modules = (torch.nn.functional, torch, torch.linalg)
    function = next(getattr(module, row.op) for module in modules if hasattr(module, row.op))
    operands, keywords = [x], row.keywords()
    if row.op in ("add", "sub", "mul", "div", "maximum"):
        operands.append(random(*row.shape))
    if row.op in ("layer_norm", "rms_norm"):
        keywords = {"normalized_shape": row.shape[-1:], "weight": random(row.shape[-1])}
    if row.op == "conv2d":
        torch.backends.cudnn.allow_tf32 = row.math == "tf32"
        operands.append(random(row.shape[1], row.shape[1], 3, 3).to(memory_format=layout))
    return lambda: function(*operands, **keywords)


def time_on_cpu(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def gpu_timer(device: str) -> Callable[[Work], float]:
    torch.cuda.set_device(torch.device(device).index or 0)
    size = 4 * torch.cuda.get_device_properties().L2_cache_size
    flush_from, flush_to = torch.empty(2, size, dtype=torch.uint8, device=device)
    start, stop = (torch.Event(device, enable_timing=True) for _ in range(2))

    def time_once(work: Work) -> float:
        flush_to.copy_(flush_from)
        start.record()
        work()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) / 1e3

    return time_once


def median_seconds(work: Work, time_once: Callable[[Work], float]) -> float:
    for _ in range(WARM_UPS):
        work()
    samples = [time_once(work) for _ in range(FEWEST_SAMPLES)]
    while len(samples) < MOST_SAMPLES and sum(samples) < ENOUGH_SECONDS:
        samples.append(time_once(work))
    return statistics.median(samples)


def dgemm_seconds(row: Row, threads: int) -> float:
    """In a process of its own, so that its threads and PyTorch's do not spin against each other."""
    command = [sys.executable, "-c", DGEMM, *map(str, row.shape)]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": str(threads)}
    return float(subprocess.check_output(command, env=environment))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--tenon", default=Path(__file__).parents[1] / "build" / "tenon")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options, rest = parser.parse_known_args()
    device, threads = options.device, options.threads

    command = [options.tenon, "bench", "--csv", f"--device={device}", f"--threads={threads}", *rest]
    bench = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if bench.returncode != 0:
        return bench.returncode

    torch.set_num_threads(threads)
    time_once = time_on_cpu if device == "cpu" else gpu_timer(device)
    where = f"{threads} CPU threads" if device == "cpu" else torch.cuda.get_device_name()
    print(f"{where}, PyTorch {torch.__version__}. Ratios above 1 favour Tenon.")
    print(f"{'op':38} {'dtype':8} {'shape':20} {'rate':>15} ceiling  PyTorch")
    for row in map(Row.parse, csv.DictReader(bench.stdout.splitlines())):
        line = f"{row.label()} {row.rate:7.4g} {row.unit:7} {row.rate / row.ceiling:7.0%}"
        on_cpu_product = device == "cpu" and row.unit == "TFLOP/s"
        # Without hardware for it, one 16-bit product takes PyTorch's CPU code minutes.
        if not (on_cpu_product and "16" in row.dtype) and (work := torch_work(row, device)):
            line += f" {median_seconds(work, time_once) / row.seconds:7.2f}x"
        if on_cpu_product and row.accumulator == "float64" and row.op != "conv2d":
            line += f"  {dgemm_seconds(row, threads) / row.seconds:.2f}x dgemm"
        print(line + ("  wmma" if row.kernel == "gemm_wmma" else ""), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
