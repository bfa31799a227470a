"""Draws the backward op of attention, by each of a GPU's fused backends."""

import random
from typing import Any

from drawing import Drawn, Spec, scattered, size, tensor


def _heads(sizes: list[int], dtype: str, spread: float, rows_first: bool) -> Spec:
    spec = tensor(sizes, dtype, {"normal": [0, spread]})
    return spec | {"dim_order": [0, 2, 1, 3]} if rows_first else spec


def _mask(scores: list[int], dtype: str) -> Spec:
    sizes = [random.choice([1, n]) for n in scores[:3]] + scores[3:]
    if random.random() < 0.5:
        return tensor(sizes, dtype, {"normal": [0, 1]})
    pattern = [1, *random.choices([0, 1, 1], k=random.choice([2, 6, 12]))]
    return tensor(sizes, "bool", {"values": pattern})


def attention_backward() -> Drawn:
    backend = random.choice(["cudnn", "cudnn", "flash", "efficient", "efficient"])
    wide = ["float32"] * 3 if backend == "efficient" else []
    dtype = random.choice(["float16", "bfloat16", *wide])
    head_size = random.choice([32, 64, 64, 128, 8 * size(1, 32)])
    value_size = head_size if backend == "flash" or random.random() < 0.8 else 8 * size(1, 16)
    batch, shared = size(1, 3), size(1, 3)
    heads = shared * (1 if backend == "efficient" else random.choice([1, 1, 2, 3, 7]))
    is_causal, queries, keys = random.random() < 0.4, size(1, 300), size(2, 300)
    if random.random() < 0.5 or (is_causal and backend == "flash"):
        queries = keys
    rows_first, spread = random.random() < 0.6, random.choice([0.5, 1, 1, 3])
    slope = random.choice([1, 1, 0.002])  # small gradients are subnormal in float16
    inputs = {
        "grad_out": scattered(
            _heads([batch, heads, queries, value_size], dtype, slope, rows_first)
        ),
        "query": _heads([batch, heads, queries, head_size], dtype, spread, rows_first),
        "key": _heads([batch, shared, keys, head_size], dtype, spread, rows_first),
        "value": _heads([batch, shared, keys, value_size], dtype, 1, rows_first),
    }
    inputs["grad_out"].pop("pad", None)  # cuDNN faults on rows that are not aligned
    if backend != "flash" and not is_causal and random.random() < 0.5:
        inputs["attn_mask"] = _mask([batch, heads, queries, keys], dtype)
    args: dict[str, Any] = {"is_causal": is_causal, "enable_gqa": heads != shared}
    if random.random() < 0.3:
        args["scale"] = round(random.uniform(0.03, 0.4), 3)
    flags = {"attention": backend, "atomics": backend == "cudnn" or random.random() < 0.6}
    return "scaled_dot_product_attention_backward", inputs, args, flags


SHARES = {attention_backward: 2}
