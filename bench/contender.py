"""What every library's side of the benchmark shares."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tenon._benchmark import Meter
from workloads import Workload

Work = Callable[[], object]

NETWORK_PASSES = 10
OVERHEAD_CALLS = 10_000


@dataclass(frozen=True)
class Setup:
    build: Path
    device: str
    threads: int
    turn_seconds: float = 0.04

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def cache(self) -> str:
        """On a GPU, the flush also hides the launch."""
        return "cold" if self.on_gpu else "warm"


def digest_step(count: int) -> int:
    """Picks some hundred of a result's elements, by which the contenders are compared."""
    return count // 251 | 1


def wall_seconds(work: Work, calls: int = 1) -> float:
    """For a peer of one of the examples, which time their passes in the same way."""
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


class Contender(ABC):
    """One library, in a process of its own, with one workload at a time."""

    work: Work

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.meter = Meter(setup.turn_seconds, setup.cache, rounds=1)

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def prepare(self, workload: Workload) -> list[float]:
        """Sets `work`, and returns the digest of its result."""

    def take_turn(self) -> list[float]:
        return self.meter.harness.take_turn(self.work, self.setup.device)
