"""Our large matmuls for Hopper. PyTorch's side of these is cuBLAS, or CUTLASS for groups."""

from collections.abc import Iterator

from workloads import TRANSPOSED, Data, Result, Workload, product

WGMMA = {"gemm": "wgmma"}
TOKENS = 4096
# The inputs and outputs of Llama-3.2-1B's linear layers.
LAYERS = ((2048, 2048), (2048, 512), (2048, 8192), (8192, 2048), (2048, 128256))


def matmul(title: str, a: Data, b: Data) -> Workload:
    (m, k), n = a.shape, b.shape[1]
    arguments = {"input": a, "other": b}
    return Workload(f"{title} to {n},", "matmul", arguments, flops=2 * m * k * n, settings=WGMMA)


def layer(inputs: int, outputs: int, dtype: str = "bfloat16") -> Iterator[Workload]:
    x, gradient = Data((TOKENS, inputs), dtype), Data((TOKENS, outputs), dtype)
    yield matmul("forward", x, Data((inputs, outputs), dtype, TRANSPOSED))
    yield matmul("input gradient", gradient, Data((outputs, inputs), dtype))
    yield matmul("weight gradient", Data((outputs, TOKENS), dtype, TRANSPOSED), x)


def float8(size: int) -> Workload:
    a, b = (Data((size, size), "float8_e4m3fn", order) for order in (None, TRANSPOSED))
    one = Data((), mean=1, std=0)
    arguments = {"input": a, "mat2": b, "scale_a": one, "scale_b": one, "out_dtype": "bfloat16"}
    return Workload("_scaled_mm", "_scaled_mm", arguments, flops=2 * size**3, settings=WGMMA)


def experts(count: int, share: int, inputs: int, outputs: int) -> Workload:
    """Each expert has `share` tokens."""
    tokens = count * share
    steps = {"start": share, "end": tokens + 1, "step": share, "dtype": "int32"}
    arguments = {
        "input": Data((tokens, inputs), "bfloat16"),
        "mat2": Data((count, inputs, outputs), "bfloat16", (0, 2, 1)),
        "offs": Result(Workload("arange", "arange", steps)),
    }
    title, flops = f"_grouped_mm in {count} groups to {outputs},", 2 * tokens * inputs * outputs
    return Workload(title, "_grouped_mm", arguments, flops=flops, settings=WGMMA)


def gpu_workloads() -> Iterator[Workload]:
    for size in (4096, 8192):
        yield from (product("matmul", size, dtype, **WGMMA) for dtype in ("float16", "bfloat16"))
    yield product("linear", 4096, "bfloat16", **WGMMA)
    yield product("linear", 4096, "float32", matmul_tf32="true", **WGMMA)
    yield float8(4096)
    yield experts(8, 1000, 4096, 14336)
    yield experts(64, 200, 2048, 1536)
    for inputs, outputs in LAYERS:
        yield from layer(inputs, outputs)
