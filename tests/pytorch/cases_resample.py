"""Draws calls of interpolation, the row norms' backward ops, weight norm and cdist."""

import random

from drawing import (
    FILLS,
    FLOATS,
    POSITIVE,
    SMALL,
    Drawn,
    channels_last,
    scattered,
    shape,
    size,
    tensor,
)

RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


def opmath(dtype: str) -> str:
    return "float64" if dtype == "float64" else "float32"


def interpolation() -> Drawn:
    mode = random.choice(["nearest", "nearest-exact", "bilinear", "bilinear", "bicubic", *RANKS])
    rank = RANKS.get(mode) or random.choice([1, 2, 2, 3])
    longest = {1: 600, 2: 110, 3: 16}[rank]
    leading, inputs = [size(1, 3), size(1, 40)], [size(1, longest) for _ in range(rank)]
    args: dict[str, object] = {"mode": mode}
    if mode in RANKS:
        args["align_corners"] = random.random() < 0.3
    if RANKS.get(mode) == 2:
        args["antialias"] = random.random() < 0.35
    factor = random.choice([2, 2, 0.5, 3, 1.01, 2.01, round(random.uniform(0.2, 2.5), 2)])
    outputs = [int(count * factor) for count in inputs]
    if min(outputs) > 0 and random.random() < 0.4:
        args["scale_factor"] = float(factor)
    else:
        outputs = [random.choice([count, *[size(1, longest)] * 5]) for count in inputs]
    is_backward = random.random() < 0.3
    source = tensor(leading + (outputs if is_backward else inputs), random.choice(FLOATS))
    source = channels_last(scattered(source, 0.1), random.random() < 0.35)
    if is_backward:
        args["input_size"] = leading + inputs
        return "interpolate_backward", {"grad_output": source}, args, {}
    if "scale_factor" not in args:
        args["size"] = outputs
    return "interpolate", {"input": source}, args, {}


def grouped_norm() -> Drawn:
    groups, dtype = size(1, 8), random.choice(FLOATS)
    channels = groups * size(1, random.choice([16, 16, 600]))
    batch = size(1, max(2, min(200, 4000 // channels)))
    sizes = [batch, channels, *shape(random.randrange(3), (1 << 18) // (batch * channels))]
    inputs = {"input": scattered(tensor(sizes, dtype), 0.1)}
    has_weight = random.random() < 0.8
    if has_weight:
        inputs["weight"] = tensor([channels], dtype, POSITIVE)
    if random.random() < 0.5:
        if random.random() < 0.8:
            inputs["bias"] = tensor([channels], dtype, SMALL)
        eps = random.choice([1e-5, 1e-6, 0.1])
        return "native_group_norm", inputs, {"num_groups": groups, "eps": eps}, {}
    inputs["grad_out"] = tensor(sizes, dtype, FILLS[0])
    inputs["mean"] = tensor([batch, groups], dtype, SMALL)
    inputs["rstd"] = tensor([batch, groups], dtype, POSITIVE)
    args = {"num_groups": groups, "output_mask": [True, has_weight, has_weight]}
    return "native_group_norm_backward", inputs, args, {}


def trailing_norm() -> Drawn:
    length, dtype = size(1, 4096), random.choice(FLOATS)
    rows = size(1, min(2000, (1 << 19) // length))
    inputs = {"input": scattered(tensor([rows, length], dtype), 0.1)}
    args: dict[str, object] = {"normalized_shape": [length]}
    has_weight = random.random() < 0.8
    if has_weight:
        inputs["weight"] = tensor([length], dtype, POSITIVE)
    if random.random() < 0.25:
        return "_fused_rms_norm", inputs, args | {"eps": 1e-6}, {}
    inputs["grad_out"] = tensor([rows, length], dtype, FILLS[0])
    inputs["rstd"] = tensor([rows, 1], opmath(dtype), POSITIVE)
    if random.random() < 0.6:
        return "_fused_rms_norm_backward", inputs, args | {"output_mask": [True, has_weight]}, {}
    inputs["mean"] = tensor([rows, 1], opmath(dtype), SMALL)
    if has_weight:
        inputs["bias"] = inputs["weight"]
    args["output_mask"] = [True, has_weight, has_weight]
    return "native_layer_norm_backward", inputs, args, {}


def weight_norm() -> Drawn:
    sizes, dtype = shape(random.randint(2, 4), 1 << 17), random.choice(FLOATS)
    dim = random.choice([0, 0, len(sizes) - 1])
    gains = [count if d == dim else 1 for d, count in enumerate(sizes)]
    v, g = tensor(sizes, dtype), tensor(gains, dtype, POSITIVE)
    if random.random() < 0.5:
        return "_weight_norm_interface", {"v": v, "g": g}, {"dim": dim}, {}
    inputs = {"grad_w": tensor(sizes, dtype, FILLS[0]), "saved_v": v, "saved_g": g}
    inputs["saved_norms"] = tensor(gains, opmath(dtype), POSITIVE)
    return "_weight_norm_interface_backward", inputs, {"dim": dim}, {}


def distance() -> Drawn:
    dtype, coordinates = random.choice(["float32", "float32", "float64"]), size(1, 800)
    batch = shape(random.randrange(2), 4)
    x1, x2 = (scattered(tensor([*batch, size(1, 40), coordinates], dtype), 0.1) for _ in range(2))
    p = random.choice([0.0, 1.0, 1.0, 2.0, 2.0, 2.0, 1.5])
    args = {"p": p, "compute_mode": "donot_use_mm_for_euclid_dist"}
    return "cdist", {"x1": x1, "x2": x2}, args, {}


SHARES = {interpolation: 6, grouped_norm: 2, trailing_norm: 2, weight_norm: 1, distance: 1}
