"""Random calls of the ops that gather, scatter and pad."""

import random
from typing import Any

from drawing import FLOATS, Drawn, Spec, channels_last, scattered, size, tensor


def indices(sizes: list[int], bound: int, lowest: int = 0) -> Spec:
    dtype = random.choice(["int64", "int64", "int32"])
    return tensor(sizes, "float64", {"uniform": [lowest, bound]}) | {"as": dtype}


def determinism() -> dict[str, bool]:
    return random.choice([{}, {"atomics": False}])


def slices() -> tuple[list[int], list[int], int]:
    """The shapes of an input and of a source, and the dim in which they differ."""
    count = size(1, 600)
    rows = random.choice([size(1, 200), min(4 * count * count, 3000)])  # the latter seldom collide
    before = random.choice([[], [size(1, 6)]])
    after = random.choice([[], [size(1, 32)], [size(30, 150)]])
    return [*before, rows, *after], [*before, count, *after], len(before)


def embedding_backward() -> Drawn:
    count, rows = random.choice([size(1, 3072), size(3000, 6000)]), size(1, 3000)
    gradient = tensor([count, size(1, 1100 if count < 300 else 70)], random.choice(FLOATS))
    args = {
        "num_weights": rows,
        "padding_idx": random.choice([-1, -1, 0]),
        "scale_grad_by_freq": random.random() < 0.3,
    }
    inputs = {"grad_output": scattered(gradient), "indices": indices([count], rows)}
    return "embedding_dense_backward", inputs, args, determinism()


def scattering() -> Drawn:
    op = random.choice(["scatter_add"] * 3 + ["scatter_reduce", "scatter", "gather"])
    dtype, (whole, part, dim) = random.choice(FLOATS), slices()
    index = indices(part, whole[dim])
    if random.random() < 0.5:
        index["expanded"] = [d for d in range(len(part)) if d != dim]
    inputs = {"input": scattered(tensor(whole, dtype)), "index": index}
    args: dict[str, Any] = {"dim": dim}
    if op != "gather":
        inputs["src"] = scattered(tensor(part, dtype))
    if op == "scatter_reduce":
        args["reduce"] = random.choice(["sum", "mean", "prod", "amax", "amin"])
        args["include_self"] = random.random() < 0.5
    return op, inputs, args, {} if args.get("reduce") == "prod" else determinism()


def slice_scattering() -> Drawn:
    dtype, (whole, part, dim) = random.choice(FLOATS), slices()
    target, source = (scattered(tensor(sizes, dtype)) for sizes in (whole, part))
    if random.random() < 0.5:
        inputs = {"input": target, "index": indices([part[dim]], whole[dim]), "source": source}
        args = {"dim": dim, "alpha": random.choice([1, 1, 0.3, -1.7])}
        return "index_add", inputs, args, determinism()
    index = indices([part[dim]], whole[dim], -whole[dim])
    inputs = {"input": target, f"indices.{dim}": index, "values": source}
    return "index_put", inputs, {"accumulate": random.random() < 0.8}, determinism()


def padding_backward() -> Drawn:
    dtype, is_last = random.choice(FLOATS), random.random() < 0.3
    pixels = [size(2, 30) for _ in range(random.randint(1, 3))]
    pairs = [[random.randint(0, min(n - 1, random.choice([1, 5]))) for _ in "ab"] for n in pixels]
    padded = [n + sum(pair) for n, pair in zip(pixels, pairs, strict=True)]
    planes = [size(1, 3), size(1, 8)]
    inputs = {
        "grad_output": channels_last(tensor(planes + padded, dtype), is_last),
        "input": channels_last(tensor(planes + pixels, dtype), is_last),
    }
    args = {"padding": [n for pair in reversed(pairs) for n in pair]}
    return random.choice(["reflection_pad_backward", "replication_pad_backward"]), inputs, args, {}


SHARES = {embedding_backward: 2, scattering: 2, slice_scattering: 2, padding_backward: 1}
