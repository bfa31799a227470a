"""Workloads of random shapes, which show whether a kernel's rules hold beyond the usual ones."""

import random
from collections.abc import Callable, Iterator
from functools import partial

import attention
from workloads import (
    CHANNELS_LAST,
    Data,
    Shape,
    Workload,
    add,
    add_row,
    batch_norm,
    convolution,
    in_float,
    layer_norm,
    random_size,
    skinny,
    streaming,
    transpose,
)


def random_shape(draw: random.Random, kind: str) -> Shape:
    size = partial(random_size, draw)
    if kind == "small":
        return size(1, 64), size(2, 64)
    if kind == "odd":
        return size(64, 3000) | 1, size(64, 3000) | 1
    short = size(2, 48)
    long = size(100_000, 8_000_000) // short
    return (short, long) if kind == "wide" else (long, short)


def as_images(x: Data, order: Shape | None) -> Data:
    """About as many elements, with a channel for each column."""
    rows, channels = x.shape
    side = max(2, round(rows**0.4))
    return Data((max(1, rows // side**2), channels, side, side), x.dtype, order)


def memory_bound(draw: random.Random, count: int) -> Iterator[Workload]:
    """The memory-bound ops in turn, each on shapes of every kind."""

    def along(op: str, passes: int, dim: int) -> Callable[[Data], Workload]:
        return lambda x: streaming(op, x, passes, dim=dim)

    makers: list[Callable[[Data], Workload]] = [
        *(add, add_row, transpose, layer_norm),
        lambda x: streaming("gelu", x, 2),
        lambda x: streaming("sum", x, 1),
        lambda x: batch_norm(as_images(x, None), training=True),
        lambda x: batch_norm(as_images(x, CHANNELS_LAST), training=True),
        lambda x: batch_norm(as_images(x, None), training=False),
        *(along(op, 1, 1) for op in ("sum", "var", "argmax")),
        *(along(op, 2, 1) for op in ("cumsum", "softmax")),
        along("sum", 1, 0),
    ]
    kinds = ("odd", "small", "wide", "tall")
    for i in range(count):
        yield makers[i % len(makers)](Data(random_shape(draw, kinds[i % len(kinds)])))


def random_convolution(draw: random.Random, kind: str, order: Shape | None) -> Workload:
    """Draws until the layer has the size of one in a real network."""
    size = partial(random_size, draw)
    while True:
        channels, filters, groups = 8 * size(2, 96), 8 * size(2, 96), 1
        window, stride = draw.choice((3, 3, 3, 5, 7)), draw.choice((1, 1, 2))
        if kind == "pointwise":
            window = 1
        elif kind == "odd":
            channels, filters = size(1, 200), size(1, 200)
        elif kind == "depthwise":
            filters = groups = channels
        elif kind == "grouped":
            groups = 2 ** draw.randint(1, 5)
            filters = channels = groups * 4 * size(1, 16)
        x = Data((size(1, 16), channels, size(7, 160), size(7, 160)), order=order)
        workload = convolution(x, filters, window, stride, groups)
        if 1e6 < workload.flops < 4e9 and x.bytes < 32 << 20:
            return workload


def convolutions(draw: random.Random, count: int) -> Iterator[Workload]:
    kinds = ("dense", "depthwise", "pointwise", "odd", "grouped")
    for i in range(count):
        yield random_convolution(draw, kinds[i % len(kinds)], (None, CHANNELS_LAST)[i % 2])


def skinny_matmuls(draw: random.Random, count: int) -> Iterator[Workload]:
    for i in range(count):
        x = Data((draw.randint(1, 8), random_size(draw, 256, 8192)))
        yield skinny(("linear", "matmul")[i % 2], x, random_size(draw, 256, 8192))


def all_workloads(seed: int) -> Iterator[Workload]:
    draw = random.Random(seed)
    yield from memory_bound(draw, 100)
    yield from map(in_float, convolutions(draw, 30))
    yield from skinny_matmuls(draw, 20)
    yield from attention.sweep(draw, 40)
