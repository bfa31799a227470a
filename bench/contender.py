"""What every library's side of the benchmark shares: above all, how it is timed."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from workloads import Workload

Work = Callable[[], object]

TURN_SECONDS = 0.04
FEWEST_SAMPLES = 3
SHORTEST_SAMPLE = 2e-4
NETWORK_PASSES = 10
OVERHEAD_CALLS = 10_000


@dataclass(frozen=True)
class Setup:
    build: Path
    device: str
    threads: int

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("cuda")


def digest_step(count: int) -> int:
    """Picks some hundred of a result's elements, by which the contenders are compared."""
    return count // 251 | 1


def wall_seconds(work: Work, calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


class Contender(ABC):
    """One library, in a process of its own, with one workload at a time."""

    work: Work

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def prepare(self, workload: Workload) -> list[float]:
        """Sets `work`, and returns the digest of its result."""

    def gpu_seconds(self) -> float:
        """Times `work` with events, behind a copy that empties the cache and hides the launch."""
        raise NotImplementedError(f"{self.describe()} has no GPU")

    def take_turn(self) -> list[float]:
        """The first call wakes the library's threads, and is not counted."""
        self.work()
        calls = math.ceil(SHORTEST_SAMPLE / wall_seconds(self.work))
        samples: list[float] = []
        end = time.perf_counter() + TURN_SECONDS
        while len(samples) < FEWEST_SAMPLES or time.perf_counter() < end:
            on_gpu = self.setup.on_gpu
            samples.append(self.gpu_seconds() if on_gpu else wall_seconds(self.work, calls))
        return samples
