"""A model's distinct calls, ranked by their total time, and tried in narrower formats."""

from collections import Counter
from collections.abc import Hashable
from functools import partial
from typing import Any

import torch

from tenon._benchmark import Benchmark, Contender, Meter, Row, Truth, shape_text
from tenon._core import Error
from tenon._progress import advance, stage
from tenon._side import Side
from tenon._structure import dtype_name
from tenon._torch.benchmarking.formats import FORMATS, Variant, work_of
from tenon._torch.benchmarking.gpu import allows_tf32, on_default_stream
from tenon._torch.benchmarking.truth import cost_of, readable, truth_of
from tenon._torch.execution.flags import pytorch_set_to
from tenon._torch.execution.memory import faithful_copy
from tenon._torch.execution.runner import Runner, as_list
from tenon._torch.execution.translation import is_readable
from tenon._torch.interception.aten import AtenCall, tensors_in
from tenon._torch.subjects.snapshot import reachable_from
from tenon._torch.subjects.subject import Subject


class Census:
    """Keeps the first call of each kind, and counts the others."""

    def __init__(self) -> None:
        self.calls: dict[Hashable, AtenCall] = {}
        self.counts: Counter[Hashable] = Counter()
        self.left_out: Counter[str] = Counter()

    def handle(self, call: AtenCall) -> Any:
        if call.is_bookkeeping:
            return call.run()
        if all(map(is_readable, call.tensors)):
            kind = call.function, _signature(call.named)
            if kind not in self.calls:
                self.calls[kind] = call.map(faithful_copy)
            self.counts[kind] += 1
        else:
            self.left_out[call.label] += 1
        return call.run()


def _signature(value: Any) -> Hashable:
    if torch.is_tensor(value):
        return value.shape, _strides_of(value), value.dtype, value.device
    if isinstance(value, dict | list | tuple):
        return tuple(map(_signature, value.items() if isinstance(value, dict) else value))
    return repr(value)


def _strides_of(tensor: Any) -> tuple[int, ...]:
    return tuple(stride for stride, n in zip(tensor.stride(), tensor.shape, strict=True) if n > 1)


def bench_model(meter: Meter, subject: Subject) -> Benchmark:
    parts = reachable_from((subject.function, subject.args, subject.kwargs))
    device = next((str(x.device) for x in parts if torch.is_tensor(x) and x.is_cuda), "cpu")
    runner, census = Runner(Side(device)), Census()
    with stage("benchmarking the model"), on_default_stream(device):
        with subject.running(runner, census.handle) as run:
            own = Truth(readable([result.clone() for result in run.results]))
        if not census.calls:
            raise Error("the function made no call of PyTorch; to time it whole, put it in a dict")
        rows: list[Row] = []
        try:
            for kind, count in census.counts.items():
                advance(f"call {len(rows) + 1} of {len(census.counts)}")
                with torch.no_grad():
                    rows.append(_measure(meter, census.calls.pop(kind)) | {"calls": count})
        finally:
            subject.restore_process()  # a timed call may have drawn random numbers
        tried = [name for name in FORMATS if any(row[f"{name}_error"] is not None for row in rows)]
        losses = [_whole_model_in(name, subject, runner, own) for name in tried]
    rows.sort(key=lambda row: -row["calls"] * row["seconds"])
    return meter.result(rows, [*losses, *_method(runner, census, tried)])


def _measure(meter: Meter, call: AtenCall) -> Row:
    device = str(call.device)
    threads = torch.get_num_threads()
    results = call.map(faithful_copy).run() if call.written else call.run()
    cost = cost_of(call, results)
    truth = truth_of(call, cost, is_patient=False)
    dtype = dtype_name(next(tensors_in([call.tensors, results]), torch.empty(0, device="cpu")))
    in_tf32 = cost.flops and call.device.type == "cuda" and dtype == "float32"
    math = "tf32" if in_tf32 and allows_tf32(call.name) else "ieee"
    computed_in = dtype if math == "ieee" else math
    row = _describe(call) | {"dtype": dtype, "device": f"torch:{device}", "math": math}
    row |= truth.judge(readable(results), computed_in)

    timed = {"": Contender(work_of(call), device, threads)}
    for name, narrow in FORMATS.items():
        if (variant := narrow(call)) and (outputs := variant.results()):
            row[f"{name}_error"] = truth.judge(readable(outputs)[:1]).get("error")
            if not variant.is_simulated:
                turn = partial(_take_turn, meter, variant, device)
                timed[name] = Contender(turn, device, threads, takes_own_turns=True)
    times, *others = meter.race(list(timed.values()))
    for name, other in zip(list(timed)[1:], others, strict=True):
        row[f"{name}_seconds"] = other["seconds"]
    return times | row | meter.rates(cost, device, threads, computed_in)


def _take_turn(meter: Meter, variant: Variant, device: str) -> list[float]:
    """Setting PyTorch's flags takes longer than many a call, so it is done once for a turn."""
    with pytorch_set_to(variant.flags):
        return meter.harness.take_turn(variant.work, device)


def _describe(call: AtenCall) -> Row:
    schema = call.function._schema.arguments
    defaults = {x.name: x.default_value for x in schema if x.has_default_value()}
    words = [
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}".replace(" ", "")
        for name, value in call.named.items()
        if not any(True for _ in tensors_in(value))
        and name not in ("device", "layout", "pin_memory", "generator")
        and value not in (None, defaults.get(name))
        and not _is_neutral(name, value)
    ]
    return {
        "subject": call.label + "_" * call.is_in_place,
        "arguments": " ".join(words).replace("torch.", ""),
        "shape": ", ".join(shape_text(x) + _layout_mark(x) for x in call.tensors),
        "kernel": str(call.function),
    }


def _is_neutral(name: str, value: Any) -> bool:
    """ATen's convolution has no defaults, and its row would be mostly ones and zeros."""
    neutral = {"stride": 1, "dilation": 1, "groups": 1, "padding": 0, "output_padding": 0}
    values = as_list(value)
    return value is False or (name in neutral and all(x == neutral[name] for x in values))


def _layout_mark(tensor: Any) -> str:
    if tensor.is_contiguous():
        return ""
    if tensor.dim() > 1 and tensor.mT.is_contiguous():
        return "t"
    return "c" if tensor.is_contiguous(memory_format=torch.channels_last) else "s"


def _whole_model_in(name: str, subject: Subject, runner: Runner, own: Truth) -> str:
    """Runs the model once more, with every call in that format that can be."""
    changed = 0

    def handle(call: AtenCall) -> Any:
        nonlocal changed
        if call.is_bookkeeping or not all(map(is_readable, call.tensors)):
            return call.run()
        variant = FORMATS[name](call)
        narrow = variant and variant.results()
        results = call.run()
        if narrow and torch.is_tensor(narrow[0]):
            as_list(results)[0].copy_(narrow[0])
            changed += 1
        return results

    advance(f"the whole model in {name}")
    with subject.running(runner, handle) as run:
        error = own.judge(readable(run.results)).get("error")
    if error is None:
        return f"The model returns no tensor by which to judge it in {name}."
    calls = f"{changed} call{'s' * (changed != 1)}"
    return f"With {name} in {calls}, the model's result changes by {error:.1e} of its norm."


def _method(runner: Runner, census: Census, tried: list[str]) -> list[str]:
    notes = [
        f"The rows time single calls of PyTorch {torch.__version__}. Under a format stand its "
        "speed-up, without the conversion of its operands, and its error. A blank was not run."
    ]
    if "tf32" in tried and not runner.side.on_gpu:
        notes.append("TF32's errors are a simulated H100's. Its speed needs a GPU, and is unknown.")
    if census.left_out:
        names = ", ".join(f"{name} ({count})" for name, count in census.left_out.items())
        notes.append(f"Calls on tensors that Tenon cannot hold are left out: {names}.")
    return notes
