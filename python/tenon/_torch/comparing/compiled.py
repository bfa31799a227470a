"""Runs that call compiled code. A trace follows such code op by op, as eager mode would run it, so
what the generated kernels return is found by one more run that nothing intercepts."""

from contextlib import ExitStack
from typing import Any

import torch

from tenon._divergence import Divergence
from tenon._progress import stage
from tenon._torch.comparing.conclusion import Conclusion
from tenon._torch.comparing.results import fault_in, gap_in, is_as_accurate
from tenon._torch.comparing.running import Traced, numbers_in
from tenon._torch.comparing.trace import Call, Trace
from tenon._torch.comparing.tracing import as_tensor
from tenon._torch.comparing.truth import Dtypes, Replay
from tenon._torch.execution.flags import pytorch_set_to
from tenon._torch.execution.process import remember_process
from tenon._torch.interception.aten import tensors_in
from tenon._torch.judging.noise import MATMULS
from tenon._torch.subjects.snapshot import Snapshot
from tenon._torch.subjects.subject import Subject

_IN_FLOAT32 = {torch.float16: torch.float32, torch.bfloat16: torch.float32}


def really_returned(subject: Subject, traced: Traced) -> list[Any]:
    """The trace tells which memory the run writes to, so that it can be undone."""
    assert traced.trace.side
    with ExitStack() as stack:
        stack.enter_context(stage("running the compiled code"))
        stack.callback(remember_process())
        snapshot = stack.enter_context(Snapshot(subject.function))
        snapshot.keep(subject.function)
        # Weights that the function makes itself are other objects in this run.
        is_reached = all(id(weight) in snapshot.seen for weight, _ in traced.weights)
        snapshot.keep(*(weight for weight, _ in traced.weights))
        for storage, before in traced.overwritten:
            if storage.nbytes() == before.nbytes():
                stack.callback(storage.copy_, before)
        subject.restore_process()
        with pytorch_set_to(traced.trace.side.settings):
            output = subject.function(*subject.args, **subject.kwargs)
        tensors = [
            *tensors_in(output),
            *(x.grad if is_grad else x for x, is_grad in traced.weights if is_reached),
        ]
        return [as_tensor(result).clone() for result in tensors or numbers_in(output)]


def cause_in_compiled(
    name: str, subject: Subject, trace: Trace, real: list[Any], truths: list[Any]
) -> Conclusion | None:
    """None if the compiled code returns what eager mode does."""
    eager = [result.tensor for result in trace.results]
    gap = gap_in(eager, real)
    if not gap or not gap.differing:
        return None
    calls = [call for call in trace.calls if call.is_compiled]
    opening = f"The compiled code of run {name} differs from eager mode by {gap.relative:.2g}."
    if drawing := next((call for call in calls if call.is_random), None):
        reason = "Compiled code draws other random numbers than eager mode does."
        return Conclusion(Divergence("unknown", None, reason, (opening,)), drawing)
    if not is_as_accurate(real, eager, truths):
        if not all(x.is_cpu for x in real):
            reason = "The compiled code errs more than eager mode, and Tenon cannot tell why."
            return Conclusion(Divergence("unknown", None, reason, (opening,)))
        if fault := fault_in(real, subject):
            reason = f"Rounding does not explain what the compiled code returns: {fault}."
            return Conclusion(Divergence("fault", None, reason, (opening,)))
    skipped = _first_skipped_rounding(calls)
    if skipped is None:
        detail = (
            "It has no 16-bit intermediates, so presumably the generated kernels use other "
            "formulas, FMAs or orders. Which of them differs first cannot be seen."
        )
        return Conclusion(Divergence("rounding", "formula", details=(opening, detail)))
    with stage("replaying without the intermediate roundings"):
        fused = Replay(trace, dtypes_of=_as_fused).run()
    left = gap_in([x.to(y.dtype) for x, y in zip(fused, real, strict=False)], real)
    assert left
    test = "Replayed with the 16-bit intermediates of fusable ops kept in float32, eager mode"
    if not left.differing:
        detail = f"{test} has its very bits."
    elif left.relative * 4 <= gap.relative:
        detail = f"{test} comes within {left.relative:.2g} of it."
    else:
        detail = (
            f"{test} is still {left.relative:.2g} away, so dropped roundings are not shown to be "
            "all of the cause."
        )
    divergence = Divergence("rounding", "dtype", "", (opening, detail), proved=not left.differing)
    return Conclusion(divergence, skipped)


def _is_fusable(call: Call) -> bool:
    """Inductor leaves matmuls, convolutions and attention to the libraries."""
    op = call.step.op
    return call.is_compiled and not (op in MATMULS or "conv" in op or "attention" in op)


def _as_fused(call: Call) -> Dtypes:
    return _IN_FLOAT32 if _is_fusable(call) else {}


def _first_skipped_rounding(calls: list[Call]) -> Call | None:
    """The first fusable call that rounds to 16 bits for another to read."""
    read = {source for call in filter(_is_fusable, calls) for source in call.sources}
    for call in filter(_is_fusable, calls):
        is_narrow = any(x in read and x.tensor.dtype in _IN_FLOAT32 for x in call.outputs)
        if is_narrow and (call.rounds or call.narrows):
            return call
    return None
