"""Times Tenon and its peers side by side. docs/performance.md describes the method."""

import argparse
import math
import os
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import attention
import llama
import networks
import sweep
import training
import workloads
from contender import Setup
from libtenon import TenonError
from worker import Worker
from workloads import Workload

DEFAULT_GROUPS = ("memory", "products", "wmma", "models", "overhead")
# Results further apart than this cannot come from the same work, even in bfloat16.
DISAGREEMENT = 0.05


def groups_for(on_gpu: bool, seed: int) -> dict[str, Iterable[Workload]]:
    shared: dict[str, Iterable[Workload]] = {
        "overhead": [networks.overhead()],
        "training": training.all_workloads(on_gpu),
        "sweep": sweep.all_workloads(seed),
        "portable": workloads.portable(on_gpu),
        "portable-product": [workloads.portable_product(on_gpu)],
    }
    if on_gpu:
        return {
            "memory": workloads.gpu_memory(),
            "products": workloads.gpu_products(),
            "wmma": workloads.wmma(),
            "models": [networks.resnet18(on_gpu)],
            "huge": workloads.gpu_huge(),
            **shared,
        }
    return {
        "memory": workloads.cpu_memory(),
        "products": workloads.cpu_products(),
        "attention": attention.cpu_workloads(),
        "models": [networks.resnet18(on_gpu), networks.gpt2()],
        "llama": llama.all_workloads(),
        "tenfold": workloads.cpu_memory(scale=10),
        **shared,
    }


@dataclass(frozen=True)
class Timing:
    median: float
    spread: float  # between the quartiles, over the median
    agrees: bool  # with Tenon's result


def agree(ours: list[float], theirs: list[float]) -> bool:
    return len(ours) == len(theirs) and math.dist(ours, theirs) <= DISAGREEMENT * math.hypot(*ours)


class Arena:
    def __init__(
        self, setup: Setup, rounds: int, compiles_all: bool, baseline: Path | None
    ) -> None:
        self.setup, self.rounds, self.compiles_all = setup, rounds, compiles_all
        self.baseline = baseline and replace(setup, build=baseline.resolve())
        self.workers: dict[str, Worker | None] = {}

    def worker(self, name: str) -> Worker | None:
        if name not in self.workers:
            setup = self.baseline if self.baseline and name == "baseline" else self.setup
            try:
                self.workers[name] = worker = Worker(name, setup)
                print(f"# {name}: {worker.ask('describe')}")
            except ImportError as error:
                self.workers[name] = None
                print(f"# {name} is skipped: {error}")
        return self.workers[name]

    def close(self) -> None:
        for worker in filter(None, self.workers.values()):
            worker.pool.shutdown()

    def prepare(self, workload: Workload) -> dict[str, tuple[Worker, list[float]]]:
        if self.compiles_all and workload.bytes and "compile" not in workload.peers:
            workload = workload.also_compiled()
        ready = {}
        for name in ("tenon", "baseline") if self.baseline else ("tenon", *workload.peers):
            if worker := self.worker(name):
                try:
                    ready[name] = worker, worker.ask("prepare", workload)
                except Exception as error:  # such as torch.compile without a compiler
                    if name == "tenon":
                        raise
                    print(f"# {name} is skipped here: {str(error).strip().splitlines()[:1]}")
        return ready

    def race(self, workload: Workload) -> dict[str, Timing]:
        """The contenders take turns, so that a slow spell of the machine meets them all."""
        ready = self.prepare(workload)
        samples: dict[str, list[float]] = defaultdict(list)
        for _ in range(self.rounds):
            for name, (worker, _) in ready.items():
                samples[name] += worker.ask("take_turn")
        timings = {}
        for name, (_, digest) in ready.items():
            low, median, high = statistics.quantiles(samples[name], method="inclusive")
            agrees = agree(ready["tenon"][1], digest) or (name == "eager" and workload.eager_drifts)
            timings[name] = Timing(median, (high - low) / median, agrees)
        return timings


def duration(seconds: float) -> str:
    scale, unit = (
        (1e3, "ms") if seconds >= 1e-3 else (1e6, "us") if seconds >= 1e-6 else (1e9, "ns")
    )
    return f"{seconds * scale:7.2f} {unit}"


def run_group(arena: Arena, chosen: list[Workload]) -> bool:
    """Prints a row for each workload and a summary. Returns whether all results agreed."""
    ratios: dict[str, list[tuple[float, str]]] = defaultdict(list)
    agreed, bandwidth = True, math.nan
    if any(workload.bytes for workload in chosen):
        copy = workloads.copy(arena.setup.on_gpu)
        bandwidth = copy.bytes / min(timing.median for timing in arena.race(copy).values())
        print(f"# the quickest copy: {bandwidth / 1e9:.1f} GB/s")
    for workload in chosen:
        timings = arena.race(workload)
        ours, rate = timings.pop("tenon"), ""
        if workload.bytes:
            share = workload.bytes / ours.median / bandwidth
            ratios["the copy"].append((share, workload.label))
            rate = f"{share:.0%} of copy"
        elif workload.flops:
            rate = f"{workload.flops / ours.median / 1e12:.3g} TFLOP/s"
        row = f"{workload.label:58} {duration(ours.median)} ±{ours.spread / 2:<4.0%} {rate:>14}"
        for name, theirs in timings.items():
            ratio = theirs.median / ours.median
            ratios[name].append((ratio, workload.label))
            row += f" {ratio:6.2f}x {name} ({duration(theirs.median).strip()})"
            row += "" if theirs.agrees else " DISAGREES"
            agreed &= theirs.agrees
        print(row, flush=True)
    for name, entries in ratios.items():
        mean, (lowest, label) = statistics.geometric_mean(r for r, _ in entries), min(entries)
        if len(entries) > 1:
            print(f"# against {name}: geometric mean {mean:.2f}x; lowest {lowest:.2f}x, {label}")
    return agreed


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    others = "attention, llama, training, sweep, tenfold, huge, portable, portable-product"
    add("groups", nargs="*", help=f"{', '.join(DEFAULT_GROUPS)}; and, only if named, {others}")
    add("--device", default="cpu", help="cpu, cuda or cuda:N")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--only", default="", metavar="TEXT", help="just the rows with this in their names")
    add("--compile", action="store_true", help="torch.compile every memory-bound workload")
    add("--rounds", type=int, default=5, help="the turns that each contender takes")
    add("--seed", type=int, default=0, help="of the sweep's shapes")
    add("--build", type=Path, default=Path(__file__).parents[1] / "build", metavar="DIRECTORY")
    add("--baseline", type=Path, metavar="DIRECTORY", help="another build, in place of the peers")
    options = parser.parse_args()
    if options.rounds < 2 or options.threads < 1:
        parser.error("--rounds must be 2 or more, and --threads 1 or more")
    if options.device.partition(":")[0] not in ("cpu", "cuda"):
        parser.error(f"the peers have no device '{options.device}'")
    for build in filter(None, (options.build, options.baseline)):
        if not (build / "libtenon.so").exists():
            parser.error(f"{build} has no libtenon.so; build it, or name another directory")
    return options


def main() -> int:
    options = parse_options()
    setup = Setup(options.build.resolve(), options.device, options.threads)
    groups = groups_for(setup.on_gpu, options.seed)
    if unknown := [name for name in options.groups if name not in groups]:
        raise TenonError(f"{setup.device} has no group '{unknown[0]}', only {', '.join(groups)}")
    arena, agreed = Arena(setup, options.rounds, options.compile, options.baseline), True
    print(f"# CPU threads: {setup.threads}. Times are Tenon's, and ratios above 1 favour it.")
    for name in options.groups or filter(groups.__contains__, DEFAULT_GROUPS):
        if chosen := [workload for workload in groups[name] if options.only in workload.label]:
            print(f"\n# {name}")
            agreed &= run_group(arena, chosen)
    arena.close()
    return 0 if agreed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except TenonError as error:
        print(f"compare.py: {error}", file=sys.stderr)
        sys.exit(2)
