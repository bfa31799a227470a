"""Times Tenon and its peers side by side. docs/performance.md describes the method.

The turns, the statistics and the tables are those of the Python package, which must be installed.
The library that is timed is the build's.
"""

import argparse
import math
import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import attention
import few_rows
import from_python
import llama
import networks
import sweep
import training
import wgmma
import workloads
from contender import Setup
from libtenon import TenonError
from tenon._benchmark import Contender, Meter, Row
from tenon._progress import advance, stage
from worker import Worker
from workloads import Workload

DEFAULT_GROUPS = ("memory", "products", "wmma", "models", "overhead")
# Results further apart than this cannot come from the same work, even in bfloat16.
DISAGREEMENT = 0.05
CEILING_TURNS = 5


def groups_for(on_gpu: bool, seed: int) -> dict[str, Iterable[Workload]]:
    shared: dict[str, Iterable[Workload]] = {
        "overhead": [networks.overhead()],
        "training": training.all_workloads(on_gpu),
        "sweep": sweep.all_workloads(seed),
        "portable": workloads.portable(on_gpu),
        "portable-product": workloads.portable_products(on_gpu),
    }
    if on_gpu:
        return {
            "memory": workloads.gpu_memory(),
            "products": workloads.gpu_products(),
            "wmma": workloads.wmma(),
            "wgmma": wgmma.gpu_workloads(),
            "few-rows": few_rows.all_workloads(),
            "attention": attention.gpu_workloads(),
            "models": [networks.resnet18(on_gpu)],
            "llama": llama.gpu_workloads(),
            "python": from_python.ops(),
            "invariant-attention": attention.invariant_workloads(),
            "invariant-llama": from_python.invariant_llama(),
            "invariant-training": from_python.invariant_training(),
            "batch-norm": workloads.middling_batch_norms(),
            "portable-steps": workloads.portable_steps(),
            "huge": workloads.gpu_huge(),
            **shared,
        }
    return {
        "memory": workloads.cpu_memory(),
        "products": workloads.cpu_products(),
        "attention": attention.cpu_workloads(),
        "models": [networks.resnet18(on_gpu), networks.gpt2()],
        "llama": llama.cpu_workloads(),
        "tenfold": workloads.cpu_memory(scale=10),
        **shared,
    }


def agree(ours: list[float], theirs: list[float]) -> bool:
    return len(ours) == len(theirs) and math.dist(ours, theirs) <= DISAGREEMENT * math.hypot(*ours)


class Arena:
    def __init__(
        self, setup: Setup, rounds: int, compiles_all: bool, baseline: Path | None
    ) -> None:
        self.setup, self.compiles_all = setup, compiles_all
        self.meter = Meter(CEILING_TURNS * setup.turn_seconds, setup.cache, rounds)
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
            if worker := self.worker(f"{name} in Python" if workload.op == "python" else name):
                try:
                    ready[name] = worker, worker.ask("prepare", workload)
                except Exception as error:  # such as torch.compile without a compiler
                    if name == "tenon":
                        raise
                    print(f"# {name} is skipped here: {str(error).strip().splitlines()[:1]}")
        return ready

    def race(self, workload: Workload) -> list[Row]:
        """A row for Tenon, and one for each peer."""
        ready, setup = self.prepare(workload), self.setup
        turns = [partial(worker.ask, "take_turn") for worker, _ in ready.values()]
        rows = self.meter.race(
            [Contender(turn, setup.device, setup.threads, takes_own_turns=True) for turn in turns]
        )
        for row, (name, (_, digest)) in zip(rows, ready.items(), strict=True):
            agrees = agree(ready["tenon"][1], digest) or (name == "eager" and workload.eager_drifts)
            row |= {"subject": workload.label, "device": name, "peer": name * (name != "tenon")}
            row |= {"bytes": workload.bytes, "flops": workload.flops}
            row["note"] = "" if agrees else "DISAGREES"
        return rows

    def copy_rate(self, chosen: list[Workload]) -> float:
        """Memory-bound workloads are measured against the quickest of the libraries' copies."""
        if not any(workload.bytes for workload in chosen):
            return self.meter.harness.ceiling(self.setup.device, self.setup.threads)
        copy = workloads.copy(self.setup.on_gpu)
        return copy.bytes / min(float(row["seconds"]) for row in self.race(copy))


def run_group(arena: Arena, chosen: list[Workload]) -> bool:
    """Prints the group's table. Returns whether all results agreed."""
    ceiling, rows = {"copy_rate": arena.copy_rate(chosen)}, []
    with stage("timing"):
        for place, workload in enumerate(chosen, start=1):
            advance(f"{place} of {len(chosen)}, {workload.label}")
            rows += [row | ceiling for row in arena.race(workload)]
    print(arena.meter.result(rows), flush=True)
    return not any(row["note"] for row in rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    every = groups_for(False, 0) | groups_for(True, 0)
    others = ", ".join(name for name in every if name not in DEFAULT_GROUPS)
    add("groups", nargs="*", help=f"{', '.join(DEFAULT_GROUPS)}; and, only if named, {others}")
    add("--device", default="cpu", help="cpu, cuda or cuda:N")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--only", action="append", metavar="TEXT", help="the rows with this in their names")
    add("--compile", action="store_true", help="torch.compile every memory-bound workload")
    add("--rounds", type=int, default=5, help="the turns that each contender takes")
    add("--seconds", type=float, default=Setup.turn_seconds, help="the length of a turn")
    add("--seed", type=int, default=0, help="of the sweep's shapes")
    add("--build", type=Path, default=Path(__file__).parents[1] / "build", metavar="DIRECTORY")
    add("--baseline", type=Path, metavar="DIRECTORY", help="another build, in place of the peers")
    options = parser.parse_args()
    if options.rounds < 2 or options.threads < 1:
        parser.error("--rounds must be 2 or more, and --threads 1 or more")
    if not 0 < options.seconds <= 60:
        parser.error("--seconds must be above 0, and at most 60")
    if options.device.partition(":")[0] not in ("cpu", "cuda"):
        parser.error(f"the peers have no device '{options.device}'")
    for build in filter(None, (options.build, options.baseline)):
        if not (build / "libtenon.so").exists():
            parser.error(f"{build} has no libtenon.so; build it, or name another directory")
    return options


def is_wanted(workload: Workload, texts: list[str] | None) -> bool:
    return not texts or any(text in workload.label for text in texts)


def main() -> int:
    options = parse_options()
    setup = Setup(options.build.resolve(), options.device, options.threads, options.seconds)
    groups = groups_for(setup.on_gpu, options.seed)
    if unknown := [name for name in options.groups if name not in groups]:
        raise TenonError(f"{setup.device} has no group '{unknown[0]}', only {', '.join(groups)}")
    tables = {
        name: [each for each in groups[name] if is_wanted(each, options.only)]
        for name in options.groups or filter(groups.__contains__, DEFAULT_GROUPS)
    }
    if not any(tables.values()):
        raise TenonError(
            f"no row of {', '.join(tables)} has {' or '.join(map(repr, options.only))}"
        )
    arena, agreed = Arena(setup, options.rounds, options.compile, options.baseline), True
    print(f"# CPU threads: {setup.threads}. Ratios above 1 favour Tenon.")
    for name, chosen in tables.items():
        if chosen:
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
