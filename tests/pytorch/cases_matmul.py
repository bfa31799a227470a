"""Draws the matmuls that models make: most with common widths, and some with any."""

import random

from drawing import FILLS, Drawn, Spec, scattered, size, tensor

WIDTHS = [64, 128, 256, 320, 384, 512, 576, 640, 768, 896, 960, 1000, 1024, 1152, 1280, 1536]
WIDTHS += [2048, 2304, 2560, 3072, 4096, 5120, 8192]
MOST_PRODUCTS = 1 << 28


def precision() -> tuple[str, dict[str, bool]]:
    dtype = random.choice(["float32", "float32", "float16", "bfloat16"])
    flags = {"matmul_tf32": dtype == "float32" and random.random() < 0.5}
    if dtype == "float16" and random.random() < 0.05:
        flags["fp16_accumulation"] = True
    return dtype, flags


def width() -> int:
    return random.choice(WIDTHS) if random.random() < 0.88 else size(2, 6000)


def operand(sizes: list[int], dtype: str, is_transposed: bool = False) -> Spec:
    spec, rank = tensor(sizes, dtype, FILLS[0]), len(sizes)
    if is_transposed:
        spec["dim_order"] = [*range(rank - 2), rank - 1, rank - 2]
    return scattered(spec, 0.03)


def layer_matmul() -> Drawn:
    """A linear layer, as torch.nn or GPT-2 writes it, or one of its two gradients."""
    dtype, flags = precision()
    k, n = width(), width()
    tokens = size(1, min(4096, MOST_PRODUCTS // (k * n)))
    use = random.choices(["linear", "addmm", "input gradient", "weight gradient"], [6, 1, 2, 2])[0]
    if use == "weight gradient":
        inputs = {"input": operand([n, tokens], dtype, True), "other": operand([tokens, k], dtype)}
        return "matmul", inputs, {}, flags
    rows, bias = operand([tokens, k], dtype), operand([n], dtype)
    if use == "input gradient":
        return "matmul", {"input": rows, "other": operand([k, n], dtype)}, {}, flags
    if use == "addmm":
        return "addmm", {"input": bias, "mat1": rows, "mat2": operand([k, n], dtype)}, {}, flags
    inputs = {"input": rows, "weight": operand([n, k], dtype)}
    return "linear", inputs | ({"bias": bias} if random.random() < 0.5 else {}), {}, flags


def attention_matmul() -> Drawn:
    """The scores, the weighted values or a gradient of them, for a prompt or for one new token."""
    dtype, flags = precision()
    batch = random.choice([1, 1, 2, 3, 4, 8]) * random.choice([4, 6, 8, 9, 12, 16, 32])
    head = random.choice([32, 64, 64, 64, 80, 128])
    keys = size(2, min(512, int((MOST_PRODUCTS / batch / head) ** 0.5)))
    queries = random.choice([1, 1, keys, keys, keys, size(2, keys)])
    m, k, n, transposed = random.choice(
        [(queries, head, keys, "other"), (queries, keys, head, "")] * 3
        + [(keys, max(queries, 2), head, "input")]
    )
    shapes = {"input": [batch, m, k], "other": [batch, k, n]}
    inputs = {name: operand(sizes, dtype, name == transposed) for name, sizes in shapes.items()}
    return "matmul", inputs, {}, flags


SHARES = {layer_matmul: 7, attention_matmul: 2}
