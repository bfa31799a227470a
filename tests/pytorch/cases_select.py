"""Random calls of sorts and selections, most of them full of ties, and of their neighbours."""

import random
from collections.abc import Callable
from typing import Any

from drawing import FLOATS, ODDITIES, Drawn, Spec, scattered, shape, size, tensor


def slices() -> tuple[Spec, int]:
    """An input, and the dim to rank it along."""
    length = size(1, random.choice([40, 300, 6000, 70000]))
    sizes = shape(random.randint(0, 2), max(2, 40000 // length))
    dim = random.choice([len(sizes), random.randint(0, len(sizes))])
    sizes.insert(dim, length)
    dtype = random.choice(["bfloat16"] * 3 + ["float32", "float16", "float64"])
    # The dtype has only a few dozen numbers in this range.
    width = {"bfloat16": 0.3, "float16": 0.04, "float32": 4e-6, "float64": 1e-14}[dtype]
    fill = {"uniform": random.choice([[1, 1 + width], [1, 1 + width], [-3, 3]])}
    if random.random() < 0.15:
        fill = {"values": random.choices(ODDITIES, k=random.choice([7, 23]))}
    elif random.random() < 0.15:
        dtype = random.choice(["int64", "int32", "int8", "uint8"])
        fill = {"values": random.choices(range(20), k=37)}
    return scattered(tensor(sizes, dtype, fill)), dim


def ranking() -> Drawn:
    op = random.choice(["topk"] * 5 + ["sort"] * 2 + ["argsort", "other", "other"])
    op = random.choice(["kthvalue", "median_dim", "max", "min"]) if op == "other" else op
    source, dim = slices()
    length, args = source["shape"][dim], dict[str, Any](dim=dim)
    if op == "topk":
        k = size(1, random.choice([min(length, 8), length]))
        args |= {"k": k, "largest": random.random() < 0.7, "sorted": random.random() < 0.7}
    elif op == "kthvalue":
        args["k"] = random.randint(1, length)
    elif "sort" in op:
        args |= {"descending": random.random() < 0.5, "stable": random.random() < 0.3}
    return op, {"input": source}, args, {}


def running_product() -> Drawn:
    sizes = shape(random.randint(2, 3), 1 << 16)
    source = scattered(tensor(sizes, random.choice(FLOATS), {"normal": [1, 0.02]}))
    return "cumprod", {"input": source}, {"dim": random.choice([-1, -1, 0, 1])}, {}


def histogram() -> Drawn:
    source = tensor(shape(2, 1 << 18), random.choice(["float32", "float32", "float64"]))
    args: dict[str, Any] = {"bins": size(1, 20000)}
    if random.random() < 0.6:
        args |= {"min": round(random.uniform(-3, 0.4), 2), "max": round(random.uniform(1, 52), 2)}
    return "histc", {"input": source}, args, {}


def spacing() -> Drawn:
    dtype = random.choice([*FLOATS, "int64", "int32"])
    start, end = (round(random.uniform(-1, 1) * random.choice([0, 1, 999]), 3) for _ in range(2))
    return "linspace", {}, {"start": start, "end": end, "steps": size(2, 50000), "dtype": dtype}, {}


SHARES: dict[Callable[[], Drawn], int] = {ranking: 8, running_product: 2, histogram: 1, spacing: 2}
