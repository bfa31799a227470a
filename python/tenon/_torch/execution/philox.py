"""A CUDA generator's state, and the library's kernels that draw from it."""

import enum
from dataclasses import dataclass
from typing import Any

import torch

from tenon import _core
from tenon._torch.execution.computer import Computer


@dataclass
class Philox:
    seed: int
    offset: int = 0
    is_lost: bool = False
    """Whether a call that is not modelled has advanced the GPU's offset by an unknown amount."""

    def skip(self, words: int) -> None:
        """Offsets count whole calls of Philox, which gives four words."""
        self.offset += -(-words // 4) * 4


class Distribution(enum.IntEnum):
    """tn_gpu_distribution"""

    UNIFORM = 1
    NORMAL = 2
    LOG_NORMAL = 3
    EXPONENTIAL = 4
    BERNOULLI = 5
    RANDOM = 6
    RANDOM_FROM_TO = 7
    DROPOUT_MASK = 8
    WORDS = 9


@dataclass(frozen=True)
class Source:
    """The random numbers and the arithmetic of one ATen call. `compute` gathers their labels."""

    generator: Philox
    compute: Computer

    def __call__(self, op: str, **arguments: Any) -> Any:
        return self.compute(op, arguments)[-1]

    def fill(
        self,
        tensor: Any,
        distribution: Distribution,
        a: float = 0,
        b: float = 0,
        *,
        bounds: tuple[int, int] = (0, 0),
        vector_width: int = 1,
    ) -> Any:
        state = self.generator.seed, self.generator.offset
        draw = distribution, a, b, *bounds, vector_width
        self.generator.offset, label = _core.draw_as_gpu(
            self.compute.context, _core.from_capsule(torch._C._to_dlpack(tensor)), state, draw
        )
        self.compute.labels.append(label)
        return tensor

    def words(self, threads: int, count: int, dtype: Any = torch.int64) -> Any:
        """The first words that `curand` gives to each thread. The offset stays as it is."""
        return self.fill(blank((threads, count), dtype), Distribution.WORDS)

    def units(self, threads: int, count: int) -> Any:
        """The same from `curand_uniform`, in (0, 1]."""
        return self.words(threads, count, torch.float32).mul_(2.0**-32).add_(2.0**-33)


def blank(shape: Any, dtype: Any) -> Any:
    return torch.empty(shape, dtype=dtype, device="cpu")
