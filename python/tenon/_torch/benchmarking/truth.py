"""The true result and the cost of an ATen call, or of a function that makes several."""

from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils._pytree import tree_map

from tenon import _core
from tenon._benchmark import Cost, Truth, cost_of_moving
from tenon._case import Case
from tenon._side import Side
from tenon._torch.execution.computer import REFUSALS
from tenon._torch.execution.memory import faithful_copy
from tenon._torch.execution.runner import Runner, as_list, is_failure
from tenon._torch.execution.translation import is_readable, translate
from tenon._torch.interception.aten import AtenCall, is_plain, tensors_in
from tenon._torch.judging.tape import WIDE, Tape
from tenon._torch.subjects.subject import Subject

EXACT = Side("exact", {"exact_float64": True})


def readable(results: Any) -> list[Any]:
    """With None in the place of what is not a tensor that Tenon can hold."""
    return [x if torch.is_tensor(x) and is_readable(x) else None for x in as_list(results)]


def cost_of(call: AtenCall, results: Any) -> Cost:
    """Of an op that Tenon lacks, the bytes are counted if it is known to read all of them."""
    if translation := translate(call):
        try:
            case = Case(translation.op, translation.arguments)
            device = str(call.device)
            return Cost(*_core.bench_cost(case.op, case._arguments_on(device), device))
        except _core.Error as error:
            if error.status not in (*REFUSALS, "unsupported"):
                raise
    moved = cost_of_moving([*call.tensors, *tensors_in(results)])
    reads_all = call.name == "clone" or torch.Tag.pointwise in call.function.tags
    return moved if reads_all else moved._replace(bytes=0)


def truth_of(call: AtenCall, cost: Cost, is_patient: bool) -> Truth:
    """It leaves the call's tensors as they are."""
    if call.is_random or not call.overload.is_aten:
        return Truth()
    is_float64 = any(x.dtype == torch.float64 for x in call.tensors)
    reference = _core.bench_reference(cost, is_float64, is_patient)
    call = call.map(lambda x: faithful_copy(x, "cpu"))
    if "device" in call.kwargs:
        call = call.having(device=torch.device("cpu"))
    if reference == "exact":
        # A result that is written into a tensor would be rounded to that tensor's dtype.
        outcome = Runner(EXACT).run_in_tenon(_widened(call) if call.written else call)
        if outcome:
            return Truth(readable(outcome.results), reference)
    if is_float64:
        return Truth()
    try:
        return Truth(readable((_widened(call) if call.rounds else call).run()), "float64")
    except RuntimeError as error:  # there is no float64 kernel, or none for the CPU
        if is_failure(error):
            raise
        return Truth()


def _widened(call: AtenCall) -> AtenCall:
    def widen(value: Any) -> Any:
        if torch.is_tensor(value):
            return value.to(WIDE.get(value.dtype, value.dtype))
        return WIDE.get(value, value) if isinstance(value, torch.dtype) else value

    return AtenCall(call.function, *tree_map(widen, (call.args, call.kwargs)))


class Observer:
    """Counts a function's ATen calls, and notices when other code computes part of its result."""

    def __init__(self) -> None:
        self.count = 0
        self.flops = 0.0
        self.is_opaque = False
        self.first: tuple[AtenCall, Cost, list[Any]] | None = None
        self._last_seen: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    def handle(self, call: AtenCall) -> Any:
        is_import = call.name == "lift_fresh" and call.tensors[0].numel() > 1  # as from NumPy
        is_foreign = not call.overload.is_aten and not call.is_bookkeeping
        self.is_opaque |= is_import or is_foreign or call.is_random
        self.is_opaque |= not all(map(is_plain, call.tensors))
        if self.is_opaque or (call.is_bookkeeping and "empty" not in call.name):
            return call.run()
        self.is_opaque = any(map(self.has_changed, call.tensors))
        kept = call.map(faithful_copy) if self.count == 0 else call
        results = call.run()
        for tensor in filter(is_plain, tensors_in([results, call.written])):
            self._last_seen[tensor.untyped_storage()] = _bytes_of(tensor).clone()
        if not call.is_bookkeeping:
            cost = cost_of(kept, results)
            self.first = (kept, cost, as_list(results)) if self.count == 0 else None
            self.count += 1
            self.flops += cost.flops
        return results

    def has_changed(self, tensor: Any) -> bool:
        seen = self._last_seen.get(tensor.untyped_storage())
        return seen is not None and not torch.equal(seen, _bytes_of(tensor))

    def has_made(self, tensor: Any) -> bool:
        is_seen = is_plain(tensor) and tensor.untyped_storage() in self._last_seen
        return is_seen and not self.has_changed(tensor)


def _bytes_of(tensor: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def truth_of_simplest(
    functions: Mapping[str, Callable[..., Any]], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[str, Truth, Cost] | None:
    """Of PyTorch's own function, or else of the one with the fewest calls. None if each of them
    computes something outside ATen."""
    own = {name: f for name, f in functions.items() if _is_pytorchs(f)}
    inputs = list(tensors_in((args, kwargs)))
    runner = Runner(Side(next((str(x.device) for x in inputs if x.is_cuda), "cpu")))
    followed = []
    for name, function in (own or functions).items():
        subject, observer = Subject.of(function, args, kwargs), Observer()
        with subject.running(runner, observer.handle) as run:
            outputs = list(tensors_in(run.output))
            is_made = outputs and all(map(observer.has_made, outputs))
        if is_made and observer.count and not observer.is_opaque:
            followed.append((name, subject, observer, outputs))
    if not followed:
        return None
    name, subject, observer, outputs = min(reversed(followed), key=lambda found: found[2].count)
    if observer.first:
        call, cost, results = observer.first
        places = [_place_of(output, results) for output in outputs]
        truth = truth_of(call, cost, is_patient=True)
        if all(0 <= place < len(truth.tensors) for place in places):
            return name, Truth([truth.tensors[i] for i in places], truth.reference), cost
    cost = cost_of_moving([*inputs, *outputs])._replace(flops=observer.flops)
    is_float64 = any(x.dtype == torch.float64 for x in outputs)
    return name, Truth() if is_float64 else _replayed_in_float64(subject), cost


def _is_pytorchs(function: Any) -> bool:
    module = getattr(getattr(function, "func", function), "__module__", None) or ""
    return module.partition(".")[0] == "torch"


def _place_of(output: Any, results: list[Any]) -> int:
    """Of the result with the same elements in the same order; -1 if there is none."""
    for place, x in enumerate(results):
        if torch.is_tensor(x) and (x.data_ptr(), x.numel()) == (output.data_ptr(), output.numel()):
            is_alike = (x.shape, x.stride()) == (output.shape, output.stride())
            if is_alike or (x.is_contiguous() and output.is_contiguous()):
                return place
    return -1


def _replayed_in_float64(subject: Subject) -> Truth:
    tape = Tape()
    with subject.running(Runner(Side("cpu")), tape.record) as run:
        if not all(x.is_cpu for x in tensors_in(run.output)):  # it closes over a GPU's tensors
            return Truth()
        taped = [tape.place(output) for output in tensors_in(run.output)]
    return Truth(readable(tape.replay(taped)), "float64")
