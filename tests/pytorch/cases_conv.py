"""Random calls of convolution and pooling, in one to three spatial dims."""

import math
import random
from typing import Any

from drawing import FILLS, FLOATS, SMALL, Drawn, Spec, channels_last, scattered, size, tensor

LONGEST_SIDE = {1: 200, 2: 24, 3: 9}


def feature_map(planes: list[int], sizes: list[int], dtype: str, last: bool) -> Spec:
    spec = tensor([*planes, *sizes], dtype)
    if last and len(planes) == 2:
        return spec | {"dim_order": [0, *range(2, 2 + len(sizes)), 1]}
    return scattered(spec)


def window_count(length: int, reach: int, stride: int, padding: int, ceil_mode: bool) -> int:
    count = (length + 2 * padding - reach + (stride - 1) * ceil_mode) // stride + 1
    return count - (ceil_mode and (count - 1) * stride - padding >= length)


def sliding(rank: int, dilates: bool) -> tuple[dict[str, Any], list[int], list[Any]]:
    """The arguments, the input's sizes, and along each axis the taps of every window."""
    args: dict[str, Any] = {"kernel_size": [], "stride": [], "padding": [], "dilation": []}
    ceil_mode, style = random.random() < 0.3, random.choice(["any", "any", "apart", "dense"])
    sizes, taps = [], []
    for _ in range(rank):
        window = size(1, 5)
        stride = {"any": size(1, 4), "apart": window + random.randrange(2), "dense": 1}[style]
        padding = random.randint(0, window // 2) if random.random() < 0.4 else 0
        dilation = 2 if dilates and random.random() < 0.2 else 1
        reach = dilation * (window - 1) + 1
        length = reach + size(1, LONGEST_SIDE[rank]) - 1
        count = window_count(length, reach, stride, padding, ceil_mode)
        starts = (i * stride - padding for i in range(count))
        taps.append([[x for x in range(s, s + reach, dilation) if 0 <= x < length] for s in starts])
        sizes.append(length)
        for name, value in zip(args, (window, stride, padding, dilation), strict=True):
            args[name].append(value)
    if not dilates:
        del args["dilation"]
        args["count_include_pad"] = random.random() < 0.5
    if not dilates and rank > 1:
        args["divisor_override"] = random.choice([None, None, None, 7, 2115])
    return args | {"ceil_mode": ceil_mode}, sizes, taps


def adaptive(rank: int) -> tuple[dict[str, Any], list[int], list[Any]]:
    counts = [size(1, 7) for _ in range(rank)]
    divides = random.random() < 0.3
    sizes = [n * size(1, 5) if divides else size(1, 2 * LONGEST_SIDE[rank]) for n in counts]
    taps = [
        [range(i * length // n, -(-(i + 1) * length // n)) for i in range(n)]
        for length, n in zip(sizes, counts, strict=True)
    ]
    return {"output_size": counts}, sizes, taps


def indices_within(planes: list[int], sizes: list[int], taps: list[Any]) -> Spec:
    """One of each window's own taps, the same in every channel."""
    axes = list(zip(sizes, taps, strict=True))
    windows: list[list[Any]] = [[]]
    for _, along in axes:
        windows = [[*window, span] for window in windows for span in along]
    steps = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    values = [
        sum(random.choice(span or [0]) * step for span, step in zip(window, steps, strict=True))
        for window in windows
    ]
    return tensor([*planes, *map(len, taps)], "int64", {"values": values})


def pool_nd() -> Drawn:
    is_backward, takes_maximum = random.random() < 0.6, random.random() < 0.4
    is_adaptive, rank = random.random() < 0.45, random.randint(2 if is_backward else 1, 3)
    args, sizes, taps = adaptive(rank) if is_adaptive else sliding(rank, takes_maximum)
    planes = [size(1, 3), size(1, 40)][random.random() < 0.1 :]
    dtype, last = random.choice(FLOATS), random.random() < 0.4
    op = f"{'adaptive_' * is_adaptive}{'max' if takes_maximum else 'avg'}_pool{rank}d"
    if takes_maximum and not is_adaptive and (is_backward or random.random() < 0.7):
        op += "_with_indices"
    inputs = {"input": feature_map(planes, sizes, dtype, last)}
    if not is_backward:
        return op, inputs, args, {}
    args.pop("output_size", None)
    last ^= random.random() < 0.2
    inputs["grad_output"] = feature_map(planes, [*map(len, taps)], dtype, last)
    if takes_maximum:
        inputs["indices"] = indices_within(planes, sizes, taps)
    return f"{'_' * (is_adaptive and not takes_maximum)}{op}_backward", inputs, args, {}


def fold() -> Drawn:
    args, sizes, _ = sliding(2, dilates=True)
    del args["ceil_mode"]
    args["padding"] = [random.randrange(4) for _ in sizes]
    windows = zip(sizes, *args.values(), strict=True)
    count = math.prod(window_count(n, d * (k - 1) + 1, s, p, False) for n, k, s, p, d in windows)
    shape = [size(1, 3), size(1, 9) * math.prod(args["kernel_size"]), count]
    columns = scattered(tensor(shape[random.random() < 0.1 :], random.choice(FLOATS)))
    return "col2im", {"input": columns}, args | {"output_size": sizes}, {}


def convolution_nd() -> Drawn:
    rank, dtype = random.randint(1, 3), random.choice(FLOATS)
    transposed, last = random.random() < 0.35, random.random() < 0.4
    groups = random.choice([1, 1, 1, 2])
    channels, filters = (groups * random.choice([3, 8, 16, 32]) for _ in range(2))
    window = [random.choice([1, 2, 3, 3, 4]) for _ in range(rank)]
    sizes = [2 * k + size(1, LONGEST_SIDE[rank]) for k in window]
    stride, dilation = random.choice([1, 1, 2]), random.choice([1, 1, 1, 2])
    args = {"stride": [stride] * rank, "padding": [k // 2 for k in window], "groups": groups}
    args["dilation"] = [dilation] * rank
    if transposed:
        args["output_padding"] = [random.randrange(max(stride, dilation))] * rank
    elif stride == 1 and random.random() < 0.4:
        args["padding"] = random.choice(["same", "same", "valid"])
    shape = [channels, filters // groups] if transposed else [filters, channels // groups]
    inputs = {
        "input": channels_last(tensor([size(1, 4), channels, *sizes], dtype), last),
        "weight": channels_last(tensor([*shape, *window], dtype, SMALL), last),
    }
    if random.random() < 0.6:
        inputs["bias"] = tensor([filters], dtype)
    op = f"conv{'_transpose' * transposed}{rank}d"
    return op, inputs, args, {"conv_tf32": random.random() < 0.7}


def layer_width() -> int:
    if random.random() < 0.7:
        return random.choice([16, 32, 64, 96, 128, 256, 512])
    return 8 * size(1, 128)


def convolution() -> Drawn:
    """A layer as vision models have them. Some have the usual sizes, and some any others."""
    while True:
        channels, filters, groups = layer_width(), layer_width(), 1
        window, stride = random.choice([1, 1, 3, 3, 3]), random.choice([1, 1, 2])
        side = random.choice([7, 8, 14, 16, 28, 32, 56, 64, size(5, 80), size(5, 80)])
        style = random.random()
        if style < 0.12:
            channels, side = 3, random.choice([32, 64, 112, 224, size(32, 256)])
            window, stride = random.choice([(3, 1), (3, 2), (7, 2), (4, 4), (16, 16)])
        elif style < 0.24:
            groups, filters, window = channels, channels, random.choice([3, 5, 7])
        elif style < 0.28:
            groups = random.choice([2, 4, 8])
        batch = random.choice([1, 1, 2, 2, 4, 8, 16, size(1, 24)])
        if batch * channels // groups * filters * (side // stride * window) ** 2 < 4e8:
            break
    dtype, last = random.choice(FLOATS[1:-1]), random.random() < 0.5
    shapes = {
        "input": ([batch, channels, side, side], FILLS[0]),
        "weight": ([filters, channels // groups, window, window], SMALL),
    }
    inputs = {
        name: scattered(channels_last(tensor(shape, dtype, fill), last), 0.06)
        for name, (shape, fill) in shapes.items()
    }
    if random.random() < 0.4:
        inputs["bias"] = tensor([filters], dtype, FILLS[0])
    padding = 0 if window == stride else window // 2
    args = {"stride": [stride] * 2, "padding": [padding] * 2, "groups": groups}
    return "conv2d", inputs, args, {"conv_tf32": random.random() < 0.6}


def depthwise() -> Drawn:
    """Either side of PyTorch's choice between its own kernels and cuDNN's."""
    rank, dtype = random.choice([1, 2, 2, 2, 3]), random.choice([*FLOATS, *["float16"] * 4])
    channels, multiplier = size(2, 40 if rank == 3 else 600), random.choice([1, 1, 1, 2, 3])
    window, dilation = random.choice([1, 2, 3, 3, 4, 5, 7]), random.choice([1, 1, 1, 1, 2])
    sizes = [dilation * window + size(1, LONGEST_SIDE[rank]) - 1 for _ in range(rank)]
    planes = [size(1, 3), channels][random.random() < 0.1 :]
    inputs = {
        "input": scattered(tensor([*planes, *sizes], dtype)),
        "weight": scattered(tensor([channels * multiplier, 1, *[window] * rank], dtype, SMALL)),
    }
    if random.random() < 0.6:
        inputs["bias"] = scattered(tensor([channels * multiplier], dtype))
    args = {"stride": [random.choice([1, 1, 2, 2, 3])] * rank, "dilation": [dilation] * rank}
    args |= {"padding": [random.choice([0, window // 2])] * rank, "groups": channels}
    return f"conv{rank}d", inputs, args, {"cudnn": random.random() < 0.9}
