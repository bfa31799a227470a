"""A GPU's matmuls of a few rows times a large weight, as in decoding."""

from collections.abc import Iterator
from dataclasses import replace

from workloads import Data, Workload, in_portable, skinny

# Inputs and outputs of the layers of Llama 3.1 8B's MLP, and of all those of Llama 3.2 1B.
LARGE_LAYERS = ((4096, 14336), (14336, 4096))
SMALL_LAYERS = ((2048, 512), (2048, 2048), (2048, 8192), (8192, 2048), (2048, 128256))


def linears(layers: tuple[tuple[int, int], ...], *row_counts: int) -> Iterator[Workload]:
    for inner, columns in layers:
        for rows in row_counts:
            yield skinny("linear", Data((rows, inner), "bfloat16"), columns)


def int8_linear(rows: int, inner: int, columns: int) -> Workload:
    arguments = {
        "input": Data((rows, inner), "bfloat16"),
        "mat2": Data((columns, inner), "int8", between=(-127, 127)),
        "scales": Data((columns,), "bfloat16"),
    }
    op = "_weight_int8pack_mm"
    return Workload(f"{op} to {columns},", op, arguments, bytes=inner * columns)


def all_workloads() -> Iterator[Workload]:
    for workload in linears(LARGE_LAYERS, 1, 16, 128):
        yield replace(workload, settings={"profile": "invariant"})
    yield from linears(SMALL_LAYERS, 1, 16)
    yield from map(in_portable, linears(LARGE_LAYERS[:1], 1, 16))
    yield from (int8_linear(rows, *LARGE_LAYERS[0]) for rows in (1, 16))
