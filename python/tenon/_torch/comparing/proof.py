"""Putting two linked calls to the explainer, which knows one call with two results."""

from typing import Any

from tenon._case import Case
from tenon._context import Kernel
from tenon._core import Error
from tenon._explanation import Explanation
from tenon._gap import gap_between
from tenon._side import Observed, Side
from tenon._step import Evidence
from tenon._torch.comparing.alignment import Alignment, Link
from tenon._torch.comparing.rows import rows_of
from tenon._torch.comparing.trace import Call, Trace
from tenon._torch.execution.runner import Runner
from tenon._torch.explaining.evidence import observe


def evidence_for(alignment: Alignment, link: Link, side: int) -> Evidence | None:
    """One side's call, with its own result and with the other run's rows in their place."""
    output, other = link.ends[side], link.calls[1 - side]
    case, traces = output.call.case(), alignment.traces
    if case is None or output is not output.call.outputs[0]:
        return None
    own = output.tensor.cpu().contiguous().clone()
    theirs = rows_of(own).clone()
    for each in [link] if link.is_of_one_op else alignment.links_of[output]:
        rows = each.rows[side][each.near]
        theirs[rows, each.columns[side]] = each.values(1 - side).to(theirs.dtype)
    theirs = theirs.to(own.dtype).view(own.shape)
    sides = [
        _settled(case, traces[side], own, "ab"[side], None),
        _settled(case, traces[1 - side], theirs, "ab"[1 - side], other.case()),
    ]
    return Evidence(case, sides[side], sides[1 - side])


def explanation_of(evidence: Evidence | None) -> Explanation | None:
    try:
        return evidence and evidence.case.explain(evidence.a, evidence.b)
    except Error as error:
        if error.status == "memory":
            raise
        return None  # Tenon has the op, but not for these arguments


def fault_of(call: Call) -> Explanation | None:
    """Holds a real kernel's result to the exact one. None if Tenon lacks the op."""
    case = call.case()
    result = case and observe("the run's result", [call.outputs[0].tensor], case)
    return explanation_of(Evidence(case, Side("exact"), result)) if case and result else None


def library_choices(call: Call, trace: Trace) -> list[str]:
    """What a machine file says of the kernels that cuBLAS or cuDNN takes for the call."""
    case = call.case() if trace.side and trace.side.is_simulated else None
    kernels = _kernels(case, trace.side) if case and trace.side else []
    summaries = (kernel.library_call and kernel.library_call.summary for kernel in kernels)
    return list(dict.fromkeys(filter(None, summaries)))


def _kernels(case: Case, side: Side) -> list[Kernel]:
    kernels: list[Kernel] = []
    case.run(side, kernels.append)
    return kernels


def _plan_of(case: Case, side: Side) -> dict[str, str]:
    return {field: value for kernel in _kernels(case, side) for field, value in kernel.plan.items()}


def _settled(
    case: Case, trace: Trace, result: Any, name: str, original: Case | None
) -> Side | Observed:
    """A side whose plan gives the result's bits, or else the result, for the explainer to search.

    `original` is the call that the result came from, if that had other shapes or settings.
    """
    observed = observe(f"run {name}", [result], case)
    if trace.side is None or trace.side.on_gpu:
        return observed
    side = Runner(trace.side).imitation()
    try:
        if original and original.op == case.op:
            side = _following(case, original, side)
        ours = case.run(side)["0"]
    except Error:  # a summary of an order is no plan
        return observed
    if gap_between([(ours, observed.results["0"])]).differing:
        return observed
    return Observed(str(side), observed.results) if trace.side.is_pytorch else side


def _following(case: Case, original: Case, side: Side) -> Side:
    """With the settings of the original call, and the fields in which its plan differs."""
    goal = _plan_of(original, side)
    settings = {"attention": "auto", **original.settings}
    ours = {"attention": "auto", **case.settings}
    side = side.having(**{name: x for name, x in settings.items() if ours.get(name) != x})
    for _ in range(2):  # giving one field can reset others
        own = _plan_of(case, side)
        side = side.having(**{f"plan.{k}": v for k, v in goal.items() if own.get(k) != v})
    return side
