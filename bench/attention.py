"""Attention over prompts, images and KV caches."""

import random
from collections.abc import Iterator
from dataclasses import replace

from workloads import HEADS_INSIDE, Data, Result, Workload, in_float, random_size


def attention(query: Data, keys: int, group: int = 1, masking: str = "") -> Workload:
    """`group` query heads share each head of keys. `masking` is causal, additive or boolean."""
    batch, heads, queries, size = query.shape
    key = replace(query, shape=(batch, heads // group, keys, size))
    bias = Data((batch, 1, queries, keys), query.dtype)
    shown = Result(Workload("gt", "gt", {"input": bias, "other": Data((), mean=-1, std=0)}))
    tensors = {"query": query, "key": key, "value": key}
    mask = {"additive": bias, "boolean": shown}.get(masking)
    flags = {"is_causal": masking == "causal", "enable_gqa": group > 1}
    title = f"{masking} attention to {key.shape[1]}x{keys},".strip()
    flops = (2 if masking == "causal" else 4) * batch * heads * queries * keys * size
    arguments = {**tensors, "attn_mask": mask, **flags}
    return Workload(title, "scaled_dot_product_attention", arguments, flops=flops)


def cpu_workloads() -> Iterator[Workload]:
    for dtype in ("float32", "bfloat16"):
        for workload in (
            attention(Data((1, 8, 1500, 64), dtype), 1500, masking="causal"),
            attention(Data((8, 12, 197, 64), dtype, HEADS_INSIDE), 197),
            attention(Data((1, 32, 1, 128), dtype), 4096, group=4),
            attention(Data((1, 9, 1, 64), dtype), 512, group=3),
        ):
            yield workload
            if dtype == "float32":
                yield in_float(workload)


def gpu_workloads() -> Iterator[Workload]:
    for dtype in ("bfloat16", "float32"):
        yield attention(Data((4, 16, 4096, 128), dtype), 4096)
        yield attention(Data((4, 16, 4096, 128), dtype), 4096, masking="causal")
        yield attention(Data((8, 12, 1024, 64), dtype), 1024, masking="causal")
        yield attention(Data((32, 12, 197, 64), dtype, HEADS_INSIDE), 197)
        yield attention(Data((8, 32, 1, 128), dtype), 4096)
        yield attention(Data((8, 32, 1, 128), dtype), 4096, group=4)
        yield attention(Data((1, 32, 1, 64), dtype), 4096, group=4)


def within_window(workload: Workload, window: int) -> Workload:
    """A causal prompt as a boolean mask, in which each query sees the latest `window` keys."""
    queries = workload.tensors["query"]
    assert isinstance(queries, Data)
    length = queries.shape[2]
    every = Workload(
        "gt", "gt", {"input": Data((length, length), mean=1, std=0), "other": Data((), std=0)}
    )
    causal = Workload("tril", "tril", {"input": Result(every)})
    band = Workload("triu", "triu", {"input": Result(causal), "diagonal": 1 - window})
    arguments = {**workload.arguments, "attn_mask": Result(band), "is_causal": False}
    return replace(workload, title=f"window {window} {workload.title}", arguments=arguments)


def invariant_workloads() -> Iterator[Workload]:
    """Heads of 64 elements are Llama-3.2-1B's. PyTorch's side of them all is cuDNN."""
    llama = attention(Data((4, 32, 1024, 64), "bfloat16", HEADS_INSIDE), 1024, 4, "causal")
    long_prompt = Data((4, 16, 4096, 128), "bfloat16")
    steps = [Data((batch, 32, 1, 128), "bfloat16") for batch in (1, 8, 32)]
    for workload in (
        attention(long_prompt, 4096, masking="causal"),
        attention(replace(long_prompt, dtype="float16"), 4096, masking="causal"),
        attention(long_prompt, 4096),
        *(attention(query, 4096, group) for query in steps for group in (1, 4)),
        attention(Data((4, 8, 4096, 256), "bfloat16"), 4096, 2, "causal"),
        llama,
        *(within_window(llama, window) for window in (1024, 256)),
        *(attention(Data((1, 32, 1, 64), "bfloat16"), keys, 4) for keys in (100, 1024)),
    ):
        yield replace(workload, settings={"profile": "invariant"})


def random_attention(draw: random.Random, kind: str, dtype: str) -> Workload:
    """Draws until the call has the size of one in a real network."""
    while True:
        keys, group = random_size(draw, 16, 8192), draw.choice((1, 1, 2, 3, 4, 8))
        queries, maskings = {
            "prompt": (keys, ("causal", "causal", "boolean")),
            "decoding": (1, ("", "", "boolean")),
            "encoder": (keys, ("", "additive")),
            "cross": (random_size(draw, 2, 512), ("", "additive", "boolean")),
        }[kind]
        size = draw.choice((32, 64, 64, 80, 96, 128, 128, 256, draw.randint(8, 160)))
        shape = random_size(draw, 1, 8), group * random_size(draw, 1, 16), queries, size
        query = Data(shape, dtype, draw.choice((None, HEADS_INSIDE)))
        workload = attention(query, keys, group, draw.choice(maskings))
        if 1e5 < workload.flops < 2e9 and query.bytes * keys // (queries * group) < 32 << 20:
            return workload


def sweep(draw: random.Random, count: int) -> Iterator[Workload]:
    kinds = ("prompt", "decoding", "encoder", "cross")
    dtypes = ("float32", "bfloat16", "float32", "float16", "float32")
    for i in range(count):
        yield in_float(random_attention(draw, kinds[i % len(kinds)], dtypes[i % len(dtypes)]))
