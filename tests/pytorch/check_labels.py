"""Runs drawn cases in PyTorch and in Tenon's imitations of it, and counts equal bits by label.

Reads the lines of draw_cases.py. Fails if a result that is labelled verified has other bits.
"""

import argparse
import json
import sys
import warnings
import zlib
from collections import Counter
from pathlib import Path

import binding
import cases_activations
import references_training
import samples_resample
import torch

FLAGS = {"matmul_tf32": False, "conv_tf32": True, "cudnn": True, "fp16_accumulation": False}
# ATen ops with no Python function, whose schemas have another name for `input`.
RENAMES_INPUT = {"log_sigmoid", "_prelu_kernel", "_prelu_kernel_backward"} | {
    f"{op}_backward" for op in {*cases_activations.BACKWARD, "glu"} - {"sigmoid", "tanh"}
}
UPDATED = ("running_mean", "running_var")


def describe(case, name):
    """An input as a view of seeded uniform numbers, which a C test can make again."""
    spec = case["inputs"][name]
    shape, (before, after) = spec["shape"], spec.get("pad", (0, 0))
    order = spec.get("dim_order", range(len(shape)))
    strides, extent = [0] * len(shape), 1
    for dim in reversed(order):
        if dim in spec.get("expanded", ()):
            continue
        strides[dim] = extent
        extent *= shape[dim] + (before + after if dim == order[-1] else 0)
    ((kind, numbers),) = spec["fill"].items()
    if kind == "normal":
        numbers = [round(numbers[0] + side * 1.7 * numbers[1], 3) for side in (-1, 1)]
    low, high = (0, 1) if kind == "values" else numbers
    seed = zlib.crc32(f"{case['id']}:{name}".encode())
    storage = {"size": [extent], "low": low, "high": high, "seed": seed, "dtype": spec["dtype"]}
    view = {"storage": storage, "shape": shape, "strides": strides, "offset": before}
    view |= {"as": spec["as"]} if "as" in spec else {}
    return view | ({"values": numbers} if kind == "values" else {})


def make(view, device):
    if "values" not in view:
        (storage,) = binding.run("uniform", view["storage"])
    else:
        storage = torch.empty(
            view["storage"]["size"], dtype=getattr(torch, view["storage"]["dtype"])
        )
        values = torch.tensor([float(value) for value in view["values"]], dtype=torch.float64)
        storage.copy_(values[torch.arange(len(storage)) % len(values)])
    if "as" in view:
        (storage,) = binding.run("to", {"input": storage, "dtype": view["as"]})
    return storage.to(device).as_strided(view["shape"], view["strides"], view["offset"])


def digest(results, arguments):
    """Of all values as float64, with one NaN for all."""
    total = 0
    for tensor in (*results, *(arguments[name] for name in UPDATED if name in arguments)):
        if tensor is None:  # a gradient that was masked out
            continue
        values = tensor.cpu().double().contiguous()
        total = zlib.crc32(values.where(~values.isnan(), torch.nan).numpy().tobytes(), total)
    return total


def by_atens_names(op, named):
    source = named.pop("input")
    named["self_or_result" if op == "elu_backward" else "self"] = source
    if op == "log_sigmoid_backward":
        named["buffer"] = torch.ops.aten.log_sigmoid_forward(source)[1]
    results = getattr(torch.ops.aten, op)(**named)
    return results if isinstance(results, tuple) else [results]


def allow_attention(backend):
    for name in ("cudnn", "flash", "mem_efficient", "math"):
        getattr(torch.backends.cuda, f"enable_{name}_sdp")(backend in ("auto", name.split("_")[-1]))


def in_pytorch(op, arguments, flags):
    torch.backends.cuda.matmul.allow_tf32 = flags["matmul_tf32"]
    torch.backends.cuda.matmul.allow_fp16_accumulation = flags["fp16_accumulation"]
    torch.backends.cudnn.allow_tf32 = flags["conv_tf32"]
    torch.backends.cudnn.enabled = flags["cudnn"]
    torch.use_deterministic_algorithms(not flags.get("atomics", True))
    allow_attention(flags.get("attention", "auto"))
    named = {k: getattr(torch, v) if k.endswith("dtype") else v for k, v in arguments.items()}
    if op == "to":
        return [named["input"].to(named["dtype"])]
    if op == "index_put":
        indices = [named.pop(f"indices.{dim}", None) for dim in range(named["input"].dim())]
        return [torch.ops.aten.index_put(named.pop("input"), indices, **named)]
    if op.endswith("_pad_backward"):
        name = op.replace("_pad", f"_pad{len(named['padding']) // 2}d")
        return [getattr(torch.ops.aten, name)(self=named.pop("input"), **named)]
    if op == "mma":  # PyTorch has no such op, so the reference is the GPU's own instruction.
        if not arguments["a"].is_cuda:
            raise RuntimeError("mma needs a GPU")
        return binding.run(op, arguments)
    if op == "median_dim":
        return torch.median(**named)
    if op in samples_resample.REFERENCES:
        return samples_resample.REFERENCES[op](**named)
    if op == "vector_norm":
        return [torch.linalg.vector_norm(named.pop("input"), **named)]
    if "_pool" in op or op == "col2im":  # ATen's own, which give the indices too
        results = getattr(torch.ops.aten, op)(self=named.pop("input"), **named)
        return results if isinstance(results, tuple) else [results]
    if op in RENAMES_INPUT:
        return by_atens_names(op, named)
    homes = (torch.nn.functional, torch, torch.ops.aten)
    function = references_training.REFERENCES.get(op)
    results = (function or next(getattr(home, op) for home in homes if hasattr(home, op)))(**named)
    return results if isinstance(results, tuple) else [results]


def imitations(device):
    """Each has a name, where its tensors lie, and how it is asked for."""
    if device == "cuda":
        return [
            ("sim:h100", "cpu", {"simulated": "sim:h100"}),
            ("cuda", "cuda", {"profile": "torch"}),
        ]
    isa = torch.backends.cpu.get_cpu_capability().lower()
    return [("cpu", "cpu", {"profile": "torch", "isa": isa, "threads": torch.get_num_threads()})]


def check(case, device, tallies):
    """Returns the case's recording, if an imitation calls it verified."""
    op, flags = case["op"], FLAGS | case["flags"]
    views = {name: describe(case, name) for name in case["inputs"]}

    def arguments_on(where):
        return {name: make(view, where) for name, view in views.items()} | case["args"]

    def placed(arguments, name):
        return arguments if views else arguments | {"device": name}

    arguments = arguments_on(device)
    try:
        expected = digest(in_pytorch(op, placed(arguments, device), flags), arguments)
    except RuntimeError:
        tallies["PyTorch", "refused", False] += 1
        return None
    labels = []
    for name, where, options in imitations(device):
        arguments = placed(arguments_on(where), name)
        results, label = binding.run_labelled(op, arguments, **options, **flags)
        same = digest(results, arguments) == expected
        tallies[name, label, same] += 1
        labels.append(label)
        if label == "verified" and not same:
            print(f"{name} has other bits: {json.dumps(case)}")
    if "verified" not in labels or any("values" in view for view in views.values()):
        return None
    settings = case["flags"] | (imitations(device)[0][2] if device == "cpu" else {})
    return {"op": op, "args": case["args"], "settings": settings, "inputs": views, "crc": expected}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--record", type=Path, help="write the verified cases for tests/recorded")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    tallies = Counter()
    recordings = [check(json.loads(line), options.device, tallies) for line in sys.stdin]
    if options.record:
        lines = (json.dumps(each, separators=(",", ":")) + "\n" for each in recordings if each)
        options.record.write_text("".join(lines))
    for name, label in sorted({key[:2] for key in tallies}):
        same, other = tallies[name, label, True], tallies[name, label, False]
        print(f"{name} {label}: {same} of {same + other} have PyTorch's bits")
    return any(label == "verified" and not same for _, label, same in +tallies)


if __name__ == "__main__":
    sys.exit(main())
