"""Draws attention, as prompts and as steps of decoding, for each of a GPU's backends."""

import random
from typing import Any

from drawing import ODDITIES, Drawn, Spec, size, tensor

MOST_PRODUCTS = 1 << 25


def _heads(sizes: list[int], dtype: str, spread: float) -> Spec:
    spec = tensor(sizes, dtype, {"normal": [0, spread]})
    if random.random() < 0.5:
        spec["dim_order"] = [0, 2, 1, 3]
    if random.random() < 0.15:  # a slice of a packed projection
        spec["pad"] = [8 * random.randrange(4), 8 * random.randrange(4)]
    if random.random() < 0.02:
        spec["fill"] = {"values": [*random.choices(ODDITIES, k=2), *[0.5, -1, 0.25] * 301]}
    return spec


def _mask(scores: list[int], dtype: str) -> Spec:
    sizes = [random.choice([1, n]) for n in scores[:3]] + scores[3:]
    sizes = sizes[2:] if random.random() < 0.2 else sizes
    if random.random() < 0.4:
        return tensor(sizes, dtype, {"normal": [0, 2]})
    hidden, shown = size(1, 2 * scores[3]), size(1, scores[3])
    if random.random() < 0.6:
        return tensor(sizes, "bool", {"values": [0] * hidden + [1] * shown})
    lowest = random.choice(["-inf", -65504 if dtype == "float16" else -3.38e38, -10000])
    return tensor(sizes, dtype, {"values": [lowest] * hidden + [0] * shown})


def attention() -> Drawn:
    backend = random.choice(["auto"] * 4 + ["flash", "efficient", "efficient", "math"])
    wide = ["float32"] * (backend != "flash") * (1 + (backend == "efficient"))
    dtype = random.choice(["float16", "float16", "bfloat16", *wide])
    head_size = random.choice([32, 64, 64, 80, 128, 128, 8 * size(1, 32)])
    value_size = head_size if backend == "flash" or random.random() < 0.9 else 8 * size(1, 32)
    is_decoding = random.random() < 0.45
    batch, shared = size(1, 16 if is_decoding else 3), size(1, 16 if is_decoding else 4)
    heads = shared * (1 if backend == "efficient" else random.choice([1, 1, 2, 3, 4, 7, 8]))
    most = max(MOST_PRODUCTS // (batch * heads * head_size), 4)
    queries = 1 if is_decoding else size(2, round(most**0.5))
    keys = size(2, min(most // queries, 33000))
    is_causal = not is_decoding and random.random() < 0.45
    if not is_decoding and (random.random() < 0.5 or (is_causal and backend == "flash")):
        keys = queries
    spread = random.choice([0.5, 1, 1, 4])
    inputs = {
        "query": _heads([batch, heads, queries, head_size], dtype, spread),
        "key": _heads([batch, shared, keys, head_size], dtype, spread),
        "value": _heads([batch, shared, keys, value_size], dtype, 1),
    }
    if backend != "flash" and not is_causal and random.random() < 0.5:
        inputs["attn_mask"] = _mask([batch, heads, queries, keys], dtype)
    args: dict[str, Any] = {"is_causal": is_causal, "enable_gqa": heads != shared}
    if random.random() < 0.25:
        args["scale"] = round(random.uniform(0.03, 1), 3)
    flags = {} if backend == "auto" else {"attention": backend}
    return "scaled_dot_product_attention", inputs, args, flags


SHARES = {attention: 8}
