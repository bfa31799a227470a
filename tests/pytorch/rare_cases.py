"""Calls that models seldom make: mixed dtypes, 0-dim operands, high ranks, unlike layouts."""

import random

from drawing import FILLS, FLOATS, POSITIVE, SMALL, channels_last, scattered, shape, size, tensor

DTYPES = sorted(set(FLOATS))


def sometimes(share=0.5):
    return random.random() < share


def any_shape(lowest_rank=1, highest_rank=5):
    return shape(random.randint(lowest_rank, highest_rank), 1 << random.randint(4, 19))


def any_tensor(sizes, dtype=None, fill=None):
    spec = tensor(sizes, dtype or random.choice(DTYPES), fill)
    return scattered(spec, 0.4) if sizes else spec


def parameter_dtype(dtype):
    return "float32" if "16" in dtype and sometimes() else dtype


def short_rows():
    """Rounding to 16 bits hides a wrong order in all but a few outputs, so these have many."""
    op = random.choice(["softmax", "log_softmax", "layer_norm", "rms_norm", "cumsum", "reduction"])
    dtype, length = random.choice(DTYPES), random.randint(2, 70)
    rows = random.randint(1 << 18, 1 << 19) // length
    sizes, dim = random.choice([([rows, length], 1), ([length, rows], 0), ([rows, length, 3], 1)])
    if "norm" in op:
        inputs = {"input": tensor([rows, length], dtype), "weight": tensor([length], dtype)}
        return op, inputs, {"normalized_shape": [length], "eps": 1e-5}, {}
    if op == "reduction":
        op = random.choice(["sum", "mean", "var", "std", "vector_norm"])
        return op, {"input": tensor(sizes, dtype)}, {"dim": [dim]}, {}
    return op, {"input": tensor(sizes, dtype, {"normal": [0, 3]})}, {"dim": dim}, {}


def converting_reduction():
    op = random.choice(["sum", "sum", "mean", "var", "std", "vector_norm"])
    sizes = any_shape()
    dims = sorted(random.sample(range(len(sizes)), random.randint(1, len(sizes))))
    args = {"dim": dims, "keepdim": sometimes()}
    if op in ("var", "std"):
        args["correction"] = random.choice([0, 0.5, 1, 2])
    elif sometimes():
        args["dtype"] = random.choice(DTYPES)
    if op == "vector_norm":
        args["ord"] = random.choice([0, 1, 2, 2])
    return op, {"input": any_tensor(sizes)}, args, {}


def converting_along_a_dim():
    op, sizes = random.choice(["softmax", "log_softmax", "cumsum"]), any_shape()
    args = {"dim": random.randrange(len(sizes))}
    if sometimes():
        args["dtype"] = random.choice(DTYPES)
    return op, {"input": any_tensor(sizes)}, args, {}


def layer_norm_of_several_dims():
    sizes, dtype = any_shape(2, 4), random.choice(DTYPES)
    normalized, kept = sizes[random.randrange(len(sizes)) :], parameter_dtype(dtype)
    inputs = {name: tensor(normalized, kept) for name in ("weight", "bias") if sometimes(0.7)}
    args = {"normalized_shape": normalized, "eps": random.choice([1e-12, 1e-5, 0.1])}
    return "layer_norm", inputs | {"input": any_tensor(sizes, dtype)}, args, {}


def batch_of_any_rank():
    batch, *rest = any_shape(2)
    return [batch + 1, *rest], random.choice(DTYPES)


def batch_norm_of_any_rank():
    sizes, dtype = batch_of_any_rank()
    kept = parameter_dtype(dtype)
    inputs = {name: tensor(sizes[1:2], kept) for name in ("weight", "bias") if sometimes(0.7)}
    inputs["input"] = channels_last(tensor(sizes, dtype), sometimes())
    inputs["running_mean"] = tensor(sizes[1:2], kept, SMALL)
    inputs["running_var"] = tensor(sizes[1:2], kept, POSITIVE)
    args = {"training": sometimes(), "momentum": random.choice([0.1, 0.3, 1]), "eps": 1e-3}
    return "batch_norm", inputs, args, {"cudnn": sometimes()}


def batch_norm_backward_of_any_rank():
    sizes, dtype = batch_of_any_rank()
    kept, last = "float32" if "16" in dtype else dtype, sometimes()
    inputs = {
        "input": channels_last(tensor(sizes, dtype), last),
        "grad_out": channels_last(tensor(sizes, dtype, FILLS[0]), last != sometimes(0.2)),
    }
    for name in ("weight", "running_mean", "running_var", "save_mean", "save_invstd"):
        inputs[name] = tensor(sizes[1:2], kept, SMALL if "mean" in name else POSITIVE)
    args = {"train": True, "eps": 1e-5, "output_mask": [True] * 3}
    return "native_batch_norm_backward", inputs, args, {}


def mixed_arithmetic():
    op = random.choice(["add", "sub", "mul", "div", "addcmul", "pow"])
    sizes, dtype = any_shape(1, 4), random.choice(DTYPES)

    def operand(fill=None):
        own = [length if sometimes(0.8) else 1 for length in sizes]
        dropped = random.choice([0, 0, random.randrange(len(own)), len(own)])
        return any_tensor(own[dropped:], dtype if sometimes() else None, fill)

    inputs, args = {"input": operand(POSITIVE if op == "pow" else None)}, {}
    if op == "addcmul":
        inputs |= {"tensor1": operand(), "tensor2": operand()}
        args["value"] = random.choice([1, 0.3, -2])
    elif op == "pow" and sometimes():
        args["exponent"] = random.choice([0, 1, 2, 3, 5, -1, -2, -3, 0.5, -0.5, 1.7])
    elif op == "pow":
        inputs["exponent"] = operand(FILLS[1])
    elif sometimes(0.25):
        args["other"] = random.choice([3, 0.1, 1e-3, 70000.5])
    else:
        inputs["other"] = operand()
    if op in ("add", "sub") and sometimes():
        args["alpha"] = random.choice([2, 0.37, -1.3])
    return op, inputs, args, {}


def function_of_any_layout():
    op = random.choice(["rsqrt", "sigmoid", "silu"])
    fill = {"uniform": [0.001, 50]} if op == "rsqrt" else {"normal": [0, 3]}
    return op, {"input": any_tensor(any_shape(), fill=fill)}, {}, {}


def pooling_of_any_window():
    sizes = [size(1, 4), size(1, 64), size(6, 40), size(6, 40)]
    window = [random.randint(1, 5) for _ in range(2)]
    args = {
        "kernel_size": window,
        "stride": [random.randint(1, 3) for _ in window],
        "padding": [random.randint(0, side // 2) for side in window],
        "ceil_mode": sometimes(),
        "count_include_pad": sometimes(),
    }
    if sometimes(0.2):
        args["divisor_override"] = random.randint(1, 9)
    source = channels_last(tensor(sizes, random.choice(DTYPES)), sometimes())
    return "avg_pool2d", {"input": source}, args, {}


SHARES = {
    short_rows: 2,
    converting_reduction: 4,
    converting_along_a_dim: 2,
    layer_norm_of_several_dims: 2,
    batch_norm_of_any_rank: 2,
    batch_norm_backward_of_any_rank: 2,
    mixed_arithmetic: 4,
    function_of_any_layout: 1,
    pooling_of_any_window: 1,
}
