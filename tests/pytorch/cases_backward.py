"""Random calls of the backward ops that image models and classifiers train with."""

import math
import random

from drawing import (
    FILLS,
    FLOATS,
    POSITIVE,
    SMALL,
    Drawn,
    Spec,
    channels_last,
    scattered,
    size,
    tensor,
)

CENTRED = FILLS[0]


def activation_sizes() -> list[int]:
    side = size(1, 64)
    spatial = random.choice([[], [size(1, 2000)], [side, size(1, 64)], *[[side, side]] * 4])
    batch = size(2, 128 if spatial else 4096)
    channels = size(1, max(2, min(2048, (1 << 22) // (batch * math.prod(spatial)))))
    return [batch, channels, *spatial]


def per_channel(sizes: list[int], dtype: str, names: str) -> dict[str, Spec]:
    kept = "float32" if "16" in dtype else dtype
    fills = {name: SMALL if "mean" in name else POSITIVE for name in names.split()}
    return {name: tensor(sizes[1:2], kept, fill) for name, fill in fills.items()}


def batch_norm_statistics() -> Drawn:
    dtype, sizes = random.choice(FLOATS), activation_sizes()
    inputs = per_channel(sizes, dtype, "weight bias running_mean running_var")
    inputs["input"] = channels_last(tensor(sizes, dtype), random.random() < 0.5)
    args = {"training": True, "momentum": 0.1, "eps": 1e-5}
    return "batch_norm_with_statistics", inputs, args, {}


def batch_norm_gradients() -> Drawn:
    dtype, sizes, last = random.choice(FLOATS), activation_sizes(), random.random() < 0.5
    inputs = per_channel(sizes, dtype, "weight running_mean running_var save_mean save_invstd")
    inputs["input"] = scattered(channels_last(tensor(sizes, dtype), last), 0.08)
    last ^= random.random() < 0.2
    inputs["grad_out"] = scattered(channels_last(tensor(sizes, dtype, CENTRED), last), 0.08)
    mask = random.choice([[True] * 3] * 4 + [[False, True, True], [True, False, False]])
    args = {"train": random.random() < 0.85, "eps": 1e-5, "output_mask": mask}
    return "batch_norm_backward", inputs, args, {"cudnn": random.random() < 0.75}


def softmax_gradient() -> Drawn:
    op = random.choice(["_softmax_backward_data", "_log_softmax_backward_data"])
    dtype = random.choice(FLOATS)
    sizes = [size(1, 12), size(1, 60000)]
    if random.random() < 0.3:
        sizes = [size(1, 4), size(1, 500), size(1, 200)]
    output = tensor(sizes, dtype, {"uniform": [-5, 0] if "log" in op else [0, 0.1]})
    inputs = {"grad_output": scattered(tensor(sizes, dtype, CENTRED)), "output": scattered(output)}
    narrows = dtype == "float32" and random.random() < 0.2
    return op, inputs, {"dim": 1, "input_dtype": "float16" if narrows else dtype}, {}


def convolution_gradients() -> Drawn:
    """Mostly layers of the usual widths and sizes, which a machine file is likely to hold."""
    is_usual, is_depthwise = random.random() < 0.7, random.random() < 0.2
    channels, filters = (
        random.choice([16, 32, 64, 128]) if is_usual else size(1, 100) for _ in "cf"
    )
    side = random.choice([7, 8, 14, 16, 28, 32]) if is_usual else size(3, 30)
    batch = random.choice([1, 2, 4, 8, 16]) if is_usual else size(1, 12)
    window, stride = random.choice([1, 3, 3]), random.choice([1, 1, 2])
    groups = channels if is_depthwise else 1
    if is_depthwise:
        filters, window = channels * random.choice([1, 1, 1, 2]), random.choice([3, 5, 7])
    output_side = (side - 1) // stride + 1
    shapes = {
        "grad_output": [batch, filters, output_side, output_side],
        "input": [batch, channels, side, side],
        "weight": [filters, channels // groups, window, window],
    }
    dtype, last = random.choice(FLOATS), random.random() < 0.4
    inputs = {k: channels_last(tensor(sizes, dtype, CENTRED), last) for k, sizes in shapes.items()}
    oddity = random.choice(list(inputs))
    inputs[oddity] = scattered(inputs[oddity], 0.15)
    args = {"stride": [stride] * 2, "padding": [window // 2] * 2, "groups": groups}
    args["output_mask"] = random.choice([[True, False, False], [False, True, True], [True] * 3])
    return "convolution_backward", inputs, args, {"conv_tf32": random.random() < 0.8}


SHARES = {
    batch_norm_statistics: 2,
    batch_norm_gradients: 5,
    softmax_gradient: 2,
    convolution_gradients: 3,
}
