"""Compares every op with PyTorch, on PyTorch's own sample inputs. Needs torch and expecttest.

A floating result passes if it is close to PyTorch's by assert_close's defaults. Failing that, it
passes if it is no further than twice PyTorch's from the same call in float64.
"""

import argparse
import sys
import warnings
from collections import Counter, defaultdict

import binding
import samples
import torch
from torch.utils._pytree import tree_map_only

DTYPES = list(samples.CONVERSIONS.values())
HELD = [*DTYPES, torch.float8_e4m3fn]
SETTINGS = {"conv_tf32": False}

# Keywords that cannot change a forward result.
IRRELEVANT = {"requires_grad", "padding_idx", "scale_grad_by_freq", "sparse", "inplace"}
IRRELEVANT |= {"return_indices"}  # the adaptive pools always give them
# Keywords that Tenon lacks, with the value that it behaves as.
FIXED = {"max_norm": None, "layout": torch.strided}
FLOATING_ONLY = {"matmul", "bmm", "addmm", "baddbmm", "linear"}
FLOATING_ONLY |= {f"{op}{n}d" for op in ("conv", "conv_transpose", "avg_pool") for n in (1, 2, 3)}
# Only an imitation of PyTorch breaks ties as it does, and its GPU leaves some to a race.
RACING = {"kthvalue", "median_dim"}
BREAKING_TIES = {"sort", "argsort", "topk", *RACING}


class UnsupportedError(Exception):
    pass


def name_arguments(op, args, kwargs):
    names = binding.param_names(op)
    if op in ("var", "std") and len(args) > 1 and isinstance(args[-1], bool):
        args, kwargs = args[:-1], {**kwargs, "unbiased": args[-1]}
    if op == "arange" and len(args) == 1:
        names = ["end"]
    if op == "linspace":
        args = [x.item() if torch.is_tensor(x) else x for x in args]
    if op in ("any", "all") and kwargs.get("dim") == ():
        raise UnsupportedError("no dims")
    if op == "where":
        names = ["input", "condition", "other"]
    if op == "embedding":
        names = ["weight", "input"]
    if op == "arange":
        args = [float(number) for number in args]
    if op == "arange" and not (kwargs.get("dtype") or torch.float32).is_floating_point:
        numbers = (*args, kwargs.get("end", 0), kwargs.get("step", 1))
        if any(number % 1 for number in numbers):
            raise UnsupportedError("fractions into an integer dtype")
    if op == "batch_norm" and args[0].dim() < 2:
        raise UnsupportedError("an empty input with no channel dim")
    arguments = dict(zip(names, args, strict=False)) | kwargs
    if "alpha" in arguments:
        arguments["alpha"] = float(arguments["alpha"])
    if "unbiased" in arguments:
        arguments["correction"] = int(arguments.pop("unbiased"))
    dropped = () if op == "embedding_dense_backward" else IRRELEVANT
    return {name: value for name, value in arguments.items() if name not in dropped}


def tenon_arguments(op, args, kwargs):
    arguments = name_arguments(op, args, kwargs)
    for name, value in FIXED.items():
        if arguments.pop(name, value) != value:
            raise UnsupportedError(name)
    arguments.pop("norm_type", None)
    if op == "interpolate" and "nearest" not in kwargs["mode"] and args[0].dtype == torch.uint8:
        raise UnsupportedError("uint8 in fixed point")
    if arguments.get("dropout_p"):
        raise UnsupportedError("dropout")
    if op in FLOATING_ONLY and not args[0].is_floating_point():
        raise UnsupportedError("integer operands")
    values = torch.utils._pytree.tree_leaves(arguments)
    for dtype in (v.dtype if torch.is_tensor(v) else v for v in values):
        if (isinstance(dtype, torch.dtype) and dtype not in HELD) or isinstance(dtype, complex):
            raise UnsupportedError("other dtypes")
    return arguments


def as_list(results):
    return list(results) if isinstance(results, tuple) else [results]


def widened(value):
    if torch.is_tensor(value):
        return value.double() if value.is_floating_point() else value.clone()
    return torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value


def error(result, truth):
    return (result.double() - truth).nan_to_num(0, 0, 0).abs().max()


def check_result(ours, theirs, find_truth):
    try:
        torch.testing.assert_close(ours, theirs, equal_nan=True)
    except AssertionError:
        alike = ours.dtype == theirs.dtype and ours.shape == theirs.shape
        if not (alike and ours.is_floating_point() and ours.isfinite().equal(theirs.isfinite())):
            raise
        truth = find_truth()
        if error(ours, truth) > 2 * error(theirs, truth):
            raise


def cloned(values):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.clone(), values)


def compare(op, function, args, kwargs):
    arguments = tenon_arguments(op, args, kwargs)
    wide_args, wide_kwargs = torch.utils._pytree.tree_map(widened, (args, kwargs))
    their_args = cloned(args)
    try:
        expected = as_list(function(*their_args, **cloned(kwargs)))
    except RuntimeError as refusal:
        raise UnsupportedError("PyTorch refuses its own sample") from refusal
    if op in ("fmod", "remainder"):  # its CPU gives NaN where the quotient overflows a float
        in_double = function(*wide_args, **wide_kwargs).to(expected[0].dtype)
        expected = [in_double.where(expected[0].isnan(), expected[0])]
    profile = "torch" if op in BREAKING_TIES else "native"
    results = binding.run(op, arguments, **SETTINGS, profile=profile)
    if op in RACING and args[0].is_cuda:
        expected = expected[:1]
    if op in ("native_batch_norm", "batch_norm_with_statistics") and not arguments["training"]:
        expected = expected[:1]  # PyTorch's devices disagree on the saved statistics
    for index, theirs in enumerate(expected):
        if theirs is None:
            continue
        ours = results[index]
        if op.startswith(("native_", "batch_norm_")) and index > 0 and ours.dtype == torch.float32:
            ours = ours.to(theirs.dtype)  # its CPU keeps 16-bit statistics, and its GPU does not
        check_result(ours, theirs, lambda i=index: as_list(function(*wide_args, **wide_kwargs))[i])
    if "batch_norm" in op:
        torch.testing.assert_close(args, their_args, equal_nan=True)


def compare_autocast(device, tallies):
    """Each op's first sample that names no dtype must give PyTorch's dtype."""
    for dtype in (torch.float32, torch.bfloat16):
        seen = set()
        for op, function, args, kwargs in samples.from_opinfo(binding.OPS, device, dtype):
            try:
                arguments = tenon_arguments(op, args, kwargs)
            except UnsupportedError:
                continue
            if op in seen or arguments.get("dtype"):
                continue
            seen.add(op)
            with torch.autocast(device, torch.bfloat16):
                theirs = as_list(function(*cloned(args), **kwargs))[0].dtype
            ours = binding.run(op, arguments, autocast="bfloat16")[0].dtype
            tallies[op]["passed" if ours == theirs else "failed"] += 1
            if ours != theirs:
                print(f"FAILED {op} under autocast: {dtype} gives {ours}, not {theirs}")


def compare_random(device, tallies):
    """Another generator cannot give PyTorch's numbers, so these compare distributions."""
    count = 200_000
    for dtype in filter(lambda dtype: dtype.is_floating_point, DTYPES):
        draws = torch.empty(2, count, dtype=torch.float64, device=device)
        for op, theirs in (("uniform", draws[0].uniform_()), ("normal", draws[1].normal_())):
            (ours,) = binding.run(op, {"size": count, "seed": 1, "dtype": dtype, "device": device})
            edges = theirs.to(dtype).double().unique()[:-1]
            shares = [
                torch.searchsorted(x.to(dtype).double().sort().values, edges) / count
                for x in (ours, theirs)
            ]
            # Kolmogorov and Smirnov's bound, at a chance of one in a million.
            passed = (shares[0] - shares[1]).abs().max() < 2.7 * (2 / count) ** 0.5
            tallies[op]["passed" if passed else "failed"] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    warnings.simplefilter("ignore")
    torch.manual_seed(0)

    tallies, reasons = defaultdict(Counter), Counter()
    for dtype in DTYPES:
        calls = (
            *samples.from_opinfo(binding.OPS, device, dtype),
            *samples.without_opinfo(device, dtype),
        )
        for op, function, args, kwargs in calls:
            try:
                compare(op, function, args, kwargs)
                tallies[op]["passed"] += 1
            except UnsupportedError as reason:
                tallies[op]["unsupported"] += 1
                reasons[f"{op}: {reason}"] += 1
            except (AssertionError, RuntimeError, binding.TenonError) as failure:
                tallies[op]["failed"] += 1
                shown = tree_map_only(torch.Tensor, lambda t: f"{list(t.shape)}", (args, kwargs))
                print(f"FAILED {op} {dtype} {shown}: {' '.join(str(failure).split())[:240]}")
    compare_random(device, tallies)
    compare_autocast(device, tallies)

    for reason, count in sorted(reasons.items()):
        print(f"unsupported {count:5}  {reason}")
    uncompared = [op for op in binding.OPS if not tallies[op]["passed"]]
    total = sum(tallies.values(), Counter())
    print(f"{len(binding.OPS) - len(uncompared)} ops on {device}: {dict(total)}")
    print("PyTorch has no counterpart of:", *uncompared)
    return total["failed"] > 0 or uncompared != ["mma"]


if __name__ == "__main__":
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        sys.exit(main())
