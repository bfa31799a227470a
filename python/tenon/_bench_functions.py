"""Timing functions that do the same job, and judging each by the true result."""

import copy
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from tenon import _core
from tenon._benchmark import (
    Benchmark,
    Contender,
    Cost,
    Meter,
    Row,
    Truth,
    cost_of_moving,
    shape_text,
)
from tenon._case import Case
from tenon._core import Tensor
from tenon._exchange import borrow, is_array, is_torch
from tenon._op import OPS, Op, find_op
from tenon._progress import advance, stage
from tenon._structure import dtype_name, leaves_of

Function = Callable[..., Any]

UNJUDGED = (
    "No function here is PyTorch's or Tenon's throughout, so the true result is unknown, and only "
    "bytes were counted. Give reference= an op's name or a PyTorch function."
)


def bench_functions(
    meter: Meter,
    functions: Mapping[str, Function],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    reference: str | Function | None,
) -> Benchmark:
    if not functions:
        raise ValueError("there are no functions to time")
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{name!r} is a {type(function).__name__}, not a function")
    inputs = arrays_in((args, kwargs))
    with stage("benchmarking"):
        advance("finding the true result")
        definer, truth, cost = _find_truth(_candidates(functions, reference), args, kwargs)
        if reference is not None and definer is None:
            raise _core.Error("the reference must be one of Tenon's ops, or PyTorch's throughout")
        works, described, outputs = [], [], []
        for name, function in functions.items():
            advance(f"checking {name}")
            own_args, own_kwargs = _copied((args, kwargs))
            works.append(partial(function, *own_args, **own_kwargs))
            outputs = arrays_in(works[-1]())
            described.append(_describe(str(name), inputs, outputs, kwargs, truth, cost))
        device = max(row["device"] for row in described)  # any GPU comes after "cpu"
        advance("timing")
        with _on_default_stream(device, inputs):
            timed = meter.race([Contender(work, device) for work in works])
        cost = cost or cost_of_moving([*map(borrow, inputs), *map(borrow, outputs)])
        rows = [
            times | row | meter.rates(cost, device, 0, row.pop("format"))
            for times, row in zip(timed, described, strict=True)
        ]
    peer = next((row for row in rows if row["subject"] == definer), rows[-1])
    peer["peer"] = peer["subject"]
    return meter.result(rows, [_note_on(definer, truth)])


def arrays_in(value: Any) -> list[Any]:
    return [leaf for leaf in leaves_of(value).values() if is_array(leaf)]


def _candidates(
    functions: Mapping[str, Function], reference: str | Function | None
) -> Mapping[str, Function]:
    """Those that may say what the true result is."""
    if reference is None:
        return functions
    if isinstance(reference, str):
        return {reference: functions.get(reference) or find_op(reference)}
    return {getattr(reference, "__name__", "the reference"): reference}


def _find_truth(
    candidates: Mapping[str, Function], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[str | None, Truth, Cost | None]:
    """And the name of the function that defines it, and its cost."""
    for name, function in candidates.items():
        if isinstance(function, Op):
            given = function.bind(args, {k: v for k, v in kwargs.items() if k != "context"})
            return name, *_truth_of_case(Case(function.__name__, given))
    if any(map(is_torch, arrays_in((args, kwargs)))):
        from tenon._torch.benchmarking.truth import truth_of_simplest

        if found := truth_of_simplest(candidates, args, kwargs):
            return found
    return None, Truth(), None


def _truth_of_case(case: Case) -> tuple[Truth, Cost]:
    cost = Cost(*_core.bench_cost(case.op, case._arguments_on("cpu"), "cpu"))
    is_float64 = any(x.dtype == "float64" for x in arrays_in(case.arguments))
    reference = _core.bench_reference(cost, is_float64, True)
    if reference == "none":
        return Truth(), cost
    if reference == "exact":
        return Truth(list(case.run("exact,exact_float64=true").values()), reference), cost

    def widened(x: Any) -> Any:
        return OPS["to"](x, "float64") if isinstance(x, Tensor) and "float" in x.dtype else x

    wide = Case(case.op, _mapped(widened, dict(case.arguments)))
    return Truth(list(wide.run().values()), reference), cost


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: _mapped(change, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(change, item) for item in value)
    return change(value)


def _copied(arguments: Any) -> Any:
    """Each function gets arrays of its own, since it may write to them."""

    def copy_of(value: Any) -> Any:
        if is_torch(value):
            from tenon._torch.execution.memory import faithful_copy

            return faithful_copy(value).requires_grad_(value.requires_grad)
        if isinstance(value, Tensor):
            return OPS["to"](value, value.dtype)
        return copy.copy(value) if is_array(value) else value

    return _mapped(copy_of, arguments)


def _describe(
    name: str,
    inputs: list[Any],
    outputs: list[Any],
    kwargs: dict[str, Any],
    truth: Truth,
    cost: Cost | None,
) -> Row:
    """With the `format` that its matmuls are taken to be in, which is its result's."""
    tensors = [borrow(x) for x in (*inputs, *outputs)]
    device = next((x.device for x in tensors if x.device.startswith("cuda")), "cpu")
    floats = [x for x in tensors if "float" in x.dtype]
    narrowest = min(floats, key=lambda x: x.itemsize).dtype if floats else None
    if cost and cost.flops and narrowest == "float32" and device != "cpu":
        narrowest = "tf32" if _allows_tf32(inputs) else narrowest
    plain = {k: v for k, v in kwargs.items() if isinstance(v, int | float | str | tuple)}
    return {
        "subject": name,
        "arguments": " ".join(f"{key}={value}" for key, value in plain.items()),
        "shape": ", ".join(map(shape_text, tensors[: min(len(inputs), 3)])),
        "dtype": dtype_name(tensors[0]) if tensors else "",
        "device": device,
        "math": "tf32" if narrowest == "tf32" else "ieee",
        "format": narrowest or "int8",
        **truth.judge(outputs, narrowest),
    }


def _allows_tf32(inputs: list[Any]) -> bool:
    if not any(map(is_torch, inputs)):
        return False
    from tenon._torch.benchmarking.gpu import allows_tf32

    return allows_tf32("matmul")


def _on_default_stream(device: str, inputs: list[Any]) -> AbstractContextManager[Any]:
    if not any(map(is_torch, inputs)):
        return nullcontext()
    from tenon._torch.benchmarking.gpu import on_default_stream

    return on_default_stream(device)


def _note_on(definer: str | None, truth: Truth) -> str:
    if definer is None:
        return UNJUDGED
    if not truth.tensors:
        return f"The true result of {definer} would take too long, or cannot be computed."
    where = "on the exact device" if truth.reference == "exact" else "in float64"
    return f"Errors are against {definer}, computed {where}."
