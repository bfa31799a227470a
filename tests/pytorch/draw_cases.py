"""Draws random op calls, one JSON line each, in the form of the corpus's cases.jsonl."""

import argparse
import json
import math
import random
from collections.abc import Callable
from typing import Any

import cases_activations
import cases_attention
import cases_attention_backward
import cases_backward
import cases_conv
import cases_dtypes
import cases_matmul
import cases_resample
import cases_scatter
import cases_select
import cases_training
import cases_transcendental
import drawing
import rare_cases
from drawing import (
    FILLS,
    FLOATS,
    POSITIVE,
    SMALL,
    Drawn,
    Spec,
    channels_last,
    scattered,
    shape,
    size,
    tensor,
)


def reduction() -> Drawn:
    op = random.choice(["sum"] * 5 + ["mean", "var", "vector_norm"] * 2 + ["std", "other"])
    op = random.choice(["prod", "amax", "argmin", "logsumexp"]) if op == "other" else op
    rank = random.randint(1, 4)
    fill = {"normal": [1, 0.01]} if op == "prod" else None
    dims = sorted(random.sample(range(rank), random.randint(1, rank)))
    args: dict[str, Any] = {"dim": dims[0] if op in ("prod", "argmin") else dims}
    if op == "vector_norm":
        args["ord"] = random.choice([2, 2, 2, 1, 3])
    if op in ("var", "std") and random.random() < 0.3:
        args["correction"] = 0
    source = scattered(tensor(shape(rank), random.choice(FLOATS), fill))
    if op in ("sum", "mean") and "16" in source["dtype"] and random.random() < 0.5:
        args["dtype"] = "float32"
    return op, {"input": source}, args, {}


def along_a_dim() -> Drawn:
    op = random.choice(["softmax", "softmax", "log_softmax", "cumsum"])
    rank = random.randint(1, 3) if op != "cumsum" else random.randint(2, 3)
    sizes = shape(rank, 1 << 19) if random.random() < 0.7 else [size(2, 16), size(1024, 60000)]
    dim = random.choice([len(sizes) - 1, random.randrange(len(sizes))])
    source = scattered(tensor(sizes, random.choice(FLOATS), {"normal": [0, 3]}), 0.1)
    args: dict[str, Any] = {"dim": dim}
    if "16" in source["dtype"] and random.random() < 0.3:
        args["dtype"] = "float32"
    return op, {"input": source}, args, {}


def activations(dtype: str) -> Spec:
    side = size(1, 64)
    spatial = random.choice([[], [size(1, 2000)], [side, side], [side, side], [side, size(1, 64)]])
    batch = size(2, 32 if spatial else 4096)
    channels = size(1, max(2, min(512, (1 << 21) // (batch * math.prod(spatial)))))
    return channels_last(tensor([batch, channels, *spatial], dtype), random.random() < 0.4)


def batch_norm() -> Drawn:
    dtype = random.choice(FLOATS)
    source = scattered(activations(dtype), 0.06)
    per_channel = source["shape"][1:2]
    kept = "float32" if "16" in dtype and random.random() < 0.6 else dtype
    inputs = {
        "input": source,
        "running_mean": tensor(per_channel, kept, SMALL),
        "running_var": tensor(per_channel, kept, POSITIVE),
    }
    if random.random() < 0.85:
        inputs["weight"] = tensor(per_channel, kept, POSITIVE)
        inputs["bias"] = tensor(per_channel, kept, SMALL)
    args = {"training": random.random() < 0.7, "momentum": random.choice([0.1, 0.01]), "eps": 1e-5}
    return "batch_norm", inputs, args, {"cudnn": random.random() < 0.4}


def batch_norm_backward() -> Drawn:
    dtype = random.choice(FLOATS)
    source = activations(dtype)
    kept = "float32" if "16" in dtype else dtype
    inputs = {"grad_out": source | {"fill": FILLS[0]}, "input": source}
    for name in ("weight", "running_mean", "running_var", "save_mean", "save_invstd"):
        inputs[name] = tensor(source["shape"][1:2], kept, SMALL if "mean" in name else POSITIVE)
    args = {"train": random.random() < 0.8, "eps": 1e-5, "output_mask": [True] * 3}
    return "native_batch_norm_backward", inputs, args, {}


def norm() -> Drawn:
    op = random.choice(["layer_norm"] * 4 + ["group_norm", "rms_norm"])
    dtype = random.choice(FLOATS)
    if op == "group_norm":
        groups = size(1, 16)
        sizes = [size(1, 8), groups * size(1, 8), size(1, 40), size(2, 40)]
        weighted, args = sizes[1:2], {"num_groups": groups, "eps": 1e-5}
    else:
        sizes = [size(1, 64), size(2, 10000)]
        weighted, args = sizes[1:], {"normalized_shape": sizes[1:], "eps": 1e-5}
    inputs = {"input": scattered(tensor(sizes, dtype), 0.08)}
    if random.random() < 0.8:
        inputs["weight"] = tensor(weighted, dtype, POSITIVE)
    if random.random() < 0.7 and op != "rms_norm":
        inputs["bias"] = tensor(weighted, dtype, SMALL)
    return op, inputs, args, {}


def row_backward() -> Drawn:
    op = random.choice(["_softmax_backward_data", "_log_softmax_backward_data", "layer_norm"])
    dtype = random.choice(FLOATS)
    sizes = [size(1, 300), size(2, 5000)]
    if op != "layer_norm":
        output = tensor(sizes, dtype, {"uniform": [-5, 0] if "log" in op else [0, 0.1]})
        inputs = {"grad_output": tensor(sizes, dtype, FILLS[0]), "output": output}
        return op, inputs, {"dim": random.choice([0, 1, 1]), "input_dtype": dtype}, {}
    kept = "float32" if "16" in dtype else dtype
    inputs = {
        "grad_out": tensor(sizes, dtype, FILLS[0]),
        "input": tensor(sizes, dtype, FILLS[0]),
        "mean": tensor([sizes[0], 1], kept, SMALL),
        "rstd": tensor([sizes[0], 1], kept, POSITIVE),
        "weight": tensor(sizes[1:], dtype, POSITIVE),
        "bias": tensor(sizes[1:], dtype, SMALL),
    }
    args = {"normalized_shape": sizes[1:], "output_mask": [True] * 3}
    return "native_layer_norm_backward", inputs, args, {}


def arithmetic() -> Drawn:
    op = random.choice(["add", "sub", "mul", "div", "div", "addcmul", "pow", "to"])
    dtype, sizes = random.choice(FLOATS), shape(random.randint(1, 3), 1 << 16)
    inputs = {"input": scattered(tensor(sizes, dtype, POSITIVE if op == "pow" else None))}
    args: dict[str, Any] = {}
    number = random.choice([round(random.uniform(-20, 20), 3), random.randint(2, 300)])
    second = tensor(random.choice([sizes, sizes, sizes[-1:]]), dtype)
    if op == "to":
        args["dtype"] = random.choice(["float16", "bfloat16", "float32", "int32", "int64"])
    elif op == "addcmul":
        inputs |= {"tensor1": tensor(sizes, dtype), "tensor2": second}
        args["value"] = random.choice([1, number])
    elif op == "pow" and random.random() < 0.6:
        args["exponent"] = random.choice([2, 3, -1, -2, 0.5, -0.5, 1.7, 4, -2.5])
    elif op == "pow":
        inputs["exponent"] = second | {"fill": FILLS[1]}
    elif random.random() < 0.5:
        args["other"] = number
    else:
        inputs["other"] = second
    if op in ("add", "sub") and random.random() < 0.5:
        args["alpha"] = round(random.uniform(-2, 2), 2)
    return op, inputs, args, {}


def function() -> Drawn:
    names = ["exp", "log", "sqrt", "rsqrt", "tanh", "sigmoid", "erf", "gelu", "gelu", "silu"]
    names += ["sin", "cos"]
    op = random.choice(names)
    fill = {"uniform": [0.001, 50]} if op in ("log", "sqrt", "rsqrt") else {"normal": [0, 3]}
    if op in ("sin", "cos") and random.random() < 0.5:  # large angles are reduced in another way
        fill = {"normal": [0, random.choice([1e4, 1e6, 1e12, 1e30])]}
    source = scattered(tensor(shape(2, 1 << 16), random.choice(FLOATS), fill))
    args = {"approximate": "tanh"} if op == "gelu" and random.random() < 0.5 else {}
    return op, {"input": source}, args, {}


def pooling() -> Drawn:
    op = random.choice(["avg_pool2d", "adaptive_avg_pool2d", "adaptive_avg_pool2d", "max_pool2d"])
    sizes = [size(1, 4), size(1, 64), size(4, 40), size(4, 40)]
    source = channels_last(tensor(sizes, random.choice(FLOATS)), random.random() < 0.4)
    if op == "adaptive_avg_pool2d":
        return op, {"input": source}, {"output_size": random.choice([[1, 1], [3, 2]])}, {}
    args = {"kernel_size": [3, 3], "stride": [2, 2], "padding": [random.randrange(2)] * 2}
    return op, {"input": source}, args, {}


def product() -> Drawn:
    dtype = random.choice(["float32", "float32", "float16", "bfloat16"])
    flags = {"matmul_tf32": dtype == "float32" and random.random() < 0.5}
    flags["fp16_accumulation"] = dtype == "float16" and random.random() < 0.2
    if random.random() < 0.6:  # a layer of a model
        m = random.choice([1, 8, 32, 64, 128, 197, 256, 512, 1024])
        n, k = random.choices([64, 128, 256, 384, 512, 768, 1024, 2048], k=2)
    else:
        m, n, k = size(1, 512), size(1, 1024), size(2, 2048)
    left = tensor([m, k], dtype, FILLS[0])
    if random.random() < 0.4:
        return "matmul", {"input": left, "other": tensor([k, n], dtype, FILLS[0])}, {}, flags
    inputs = {"input": left, "weight": tensor([n, k], dtype, {"normal": [0, 0.05]})}
    if random.random() < 0.8:
        inputs["bias"] = tensor([n], dtype, FILLS[0])
    return "linear", inputs, {}, flags


def mma() -> Drawn:
    dtype = random.choice(["float32", "float16", "bfloat16"])
    m, n, k = size(1, 48), size(1, 48), size(1, 200)
    inputs = {"a": tensor([m, k], dtype), "b": tensor([k, n], dtype, FILLS[0])}
    return "mma", inputs | {"c": tensor([m, n], "float32")}, {}, {}


SHARES: dict[Callable[[], Drawn], int] = {
    reduction: 26,
    along_a_dim: 14,
    **cases_select.SHARES,
    batch_norm: 13,
    batch_norm_backward: 5,
    norm: 8,
    row_backward: 4,
    **cases_attention.SHARES,
    **cases_attention_backward.SHARES,
    **cases_backward.SHARES,
    **cases_resample.SHARES,
    arithmetic: 10,
    function: 6,
    **cases_activations.SHARES,
    cases_transcendental.transcendental: 6,
    **cases_training.SHARES,
    pooling: 3,
    cases_conv.pool_nd: 10,
    cases_conv.fold: 1,
    **cases_scatter.SHARES,
    product: 4,
    **cases_matmul.SHARES,
    mma: 1,
    cases_dtypes.storage_conversion: 2,
    cases_dtypes.scaled_product: 1,
    cases_dtypes.grouped_product: 1,
    cases_conv.convolution: 5,
    cases_conv.depthwise: 2,
    cases_conv.convolution_nd: 3,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--longest", type=int, default=drawing.longest, help="to stress tails")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--rare", action="store_true", help="unusual arguments and layouts")
    names = [family.__name__ for family in SHARES | rare_cases.SHARES]
    parser.add_argument("--only", nargs="+", choices=names)
    options = parser.parse_args()

    random.seed(options.seed)
    drawing.longest = options.longest
    shares = rare_cases.SHARES if options.rare else SHARES
    if options.only:
        everything = (SHARES | rare_cases.SHARES).items()
        shares = {family: share for family, share in everything if family.__name__ in options.only}
    for i, family in enumerate(
        random.choices(list(shares), list(shares.values()), k=options.count)
    ):
        op, inputs, args, flags = family()
        case = {"op": op, "inputs": inputs, "args": args, "flags": flags}
        print(json.dumps({"id": f"{op}/{options.seed}-{i:04}"} | case))


if __name__ == "__main__":
    main()
