"""Random shapes, layouts and fills for the tensors of drawn calls."""

import math
import random
from typing import Any

Spec = dict[str, Any]
Drawn = tuple[str, dict[str, Spec], dict[str, Any], dict[str, bool]]  # op, inputs, args, flags

FLOATS = ["float32"] * 5 + ["float16", "float16", "bfloat16", "bfloat16", "float64"]
FILLS = [{"normal": [0, 1]}, {"normal": [3, 2]}, {"uniform": [0, 1]}, {"normal": [50, 1]}]
POSITIVE = {"uniform": [0.5, 2]}
SMALL = {"normal": [0, 0.3]}
ODDITIES = ["nan", "inf", "-inf", -0.0, 0.0, 1e-40, -3e-42, 3e38, -2e38, 65504, 1, -2, 0.3]

longest = 1 << 30  # of any dim


def size(low: int, high: int) -> int:
    """Log-uniform, and half of the time a round number, since kernels treat those apart."""
    high = max(low, min(high, longest))
    drawn = round(math.exp(random.uniform(math.log(low), math.log(high))))
    multiple = random.choice([1, 1, 1, 4, 8, 1 << drawn.bit_length() - 1])
    return max(drawn // multiple * multiple, low)


def shape(rank: int, most: int = 1 << 21) -> list[int]:
    sizes = []
    for left in range(rank, 0, -1):
        sizes.append(size(1, max(2, round(most ** (1 / left if random.random() < 0.5 else 0.8)))))
        most = max(most // sizes[-1], 2)
    random.shuffle(sizes)
    return sizes


def tensor(sizes: list[int], dtype: str, fill: Spec | None = None) -> Spec:
    return {"shape": sizes, "dtype": dtype, "fill": fill or random.choice(FILLS)}


def scattered(spec: Spec, share: float = 0.2) -> Spec:
    """Sometimes permuted in memory, sometimes a slice, and now and then full of odd values."""
    rank = len(spec["shape"])
    if random.random() < share:
        spec["dim_order"] = random.sample(range(rank), rank)
    if random.random() < share:
        spec["pad"] = [random.randrange(4), random.randrange(4)]
    if random.random() < share / 5:
        spec["fill"] = {"values": random.choices(ODDITIES, k=5)}
    return spec


def channels_last(spec: Spec, wanted: bool) -> Spec:
    rank = len(spec["shape"])
    return spec | {"dim_order": [0, *range(2, rank), 1]} if wanted and rank > 3 else spec
