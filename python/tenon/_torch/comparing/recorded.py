"""Runs that were recorded elsewhere. They hold each call's arguments and results, but not which
call fed which, so they cannot be replayed and are judged call by call."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from tenon._core import Tensor
from tenon._divergence import Divergence
from tenon._doubt import Doubt, doubt_from
from tenon._progress import stage
from tenon._recording import read_recording
from tenon._side import Observed
from tenon._step import Step
from tenon._torch.comparing.alignment import Alignment, Link
from tenon._torch.comparing.causes import cause_among
from tenon._torch.comparing.conclusion import Conclusion, given_other
from tenon._torch.comparing.culprits import Kind, culprit_in, is_rounded_copy, twin_arguments
from tenon._torch.comparing.rows import Sketch, lined_up, roundoff
from tenon._torch.comparing.trace import Call, Operand, Output, Trace
from tenon._torch.comparing.tracing import as_tensor, is_not_kept

_SPREAD = 16  # how much larger than any output's gap that of a part of one can be
_KEPT_DOUBTS = Doubt.DAMAGED, Doubt.RECURRENT, Doubt.COMPILED
_SAME_CALLS = Divergence(
    "identical", reason="The calls that round have the same bits in both runs."
)
_MAY_BE_TIPPED = (
    "That may be a fault, or a choice of a token or an expert that rounding has tipped. A "
    "recording does not hold such choices, so compare the functions to tell."
)


def trace_in(folder: Path) -> Trace:
    report = read_recording(folder, None, {})
    trace = Trace(f"{report.b}, recorded in {folder}", unrecorded=set(report.unrounded))
    trace.notes = [note for note in report.notes if "damaged" in note.lower()]
    with stage(f"reading {folder.name}"):
        trace.calls = [_call_of(step) for step in report.ops]
    return trace


def _call_of(recorded: Step) -> Call:
    doubt = recorded.doubt if recorded.doubt in _KEPT_DOUBTS else doubt_from(recorded.fidelity)
    step = replace(recorded, added=None, inherited=None, total=None, _fetch=is_not_kept)
    if not recorded.covered or doubt == Doubt.DAMAGED:
        return Call(replace(step, doubt=doubt or Doubt.UNCOMPARED), {}, [], rounds=True)
    case, _, observed = recorded._evidence()
    assert isinstance(observed, Observed)
    operands: list[Operand] = []

    def held(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(held, value)]
        if isinstance(value, Tensor):
            operands.append(Operand(as_tensor(value)))
            return operands[-1]
        return value

    arguments = {name: held(value) for name, value in case.arguments.items()}
    call = Call(replace(step, doubt=doubt), arguments, operands, rounds=True, recorded=case)
    call.outputs = [Output(as_tensor(observed.results["0"]), call=call, is_read=True)]
    return call


def align_by_values(a: Trace, b: Trace) -> Alignment:
    firsts = [x.outputs[0] for trace in (a, b) for x in trace.calls if x.rounds and x.outputs]
    outputs = [output for output in firsts if output.is_float and output.tensor.numel()]
    tolerance = 0.25 if any(output.tensor.itemsize < 4 for output in outputs) else 0.03
    with stage("lining the runs up"):
        return Alignment((a, b), {x: Sketch.of(x.tensor) for x in outputs}, lambda _: tolerance)


def judge_calls(alignment: Alignment) -> Conclusion:
    links = alignment.links
    if not links:
        return Conclusion(Divergence("unknown", reason="The runs have no call in common."))
    differing = [link for link in links if link.gap.differing]
    if fault := _other_inputs(alignment):
        assert fault.call
        place = alignment.place_of(fault.call)
        has_gap = any(alignment.place_of(link.calls[0]) < place for link in differing)
        if has_gap and any(map(_selects, alignment.traces)):
            return fault.having(verdict="unknown", proved=False, details=(_MAY_BE_TIPPED,))
        return fault
    conclusion = cause_among(alignment, differing) if differing else Conclusion(_SAME_CALLS)
    if not all(_ends_alike(trace, alignment) for trace in alignment.traces):
        return conclusion.having(verdict="unknown", reason="The last calls cannot be lined up.")
    return conclusion


def _selects(trace: Trace) -> bool:
    ops = {*trace.unrecorded, *(call.step.op for call in trace.calls)}
    return not ops.isdisjoint(("argmax", "argmin", "topk", "sort", "multinomial"))


def _ends_alike(trace: Trace, alignment: Alignment) -> bool:
    outputs = [x for call in trace.calls for x in call.outputs if x in alignment.sketches]
    return alignment.agrees(outputs[-1])


def _other_inputs(alignment: Alignment) -> Conclusion | None:
    """Only exact ops lie between recorded calls. So an argument differs no more than the outputs
    before it, unless it comes from elsewhere."""
    ops: list[dict[str, set[str]]] = [defaultdict(set), defaultdict(set)]
    for found, trace in zip(ops, alignment.traces, strict=True):
        for call in filter(lambda call: call.rounds, trace.calls):
            found[call.step.module].add(call.step.op)
    so_far, ends_apart = 0.0, not alignment.links[-1].near.all()
    for link in alignment.links:
        call, twin = link.calls
        least = roundoff(*(end.tensor for end in link.ends))
        is_alike = ops[0][call.step.module] == ops[1][twin.step.module]
        if not is_alike or not link.is_of_one_dtype:
            so_far = max(so_far, least)
        culprit = culprit_in(call, twin) if link.is_of_one_op else None
        if link.is_of_one_op and (is_alike or ends_apart):
            if name := _stray_argument(link, _SPREAD * so_far):
                return given_other(call, f"other values as `{name}`")
            if culprit and culprit.kind == Kind.SETTING:
                return given_other(call, culprit.words)
        if ends_apart and link.has_one_width and not any(map(alignment.agrees, link.ends)):
            if culprit and culprit.kind > Kind.SETTING:
                return given_other(call, culprit.words)
            is_leap = link.gap_in_all_rows.relative > _SPREAD * so_far
            return given_other(call, "other inputs") if is_leap else None
        so_far = max(so_far, link.gap.relative)
    return None


def _stray_argument(link: Link, tolerance: float) -> str | None:
    for name, x, y in twin_arguments(*link.calls):
        is_floats = all(isinstance(z, Operand) and z.is_float and z.tensor.numel() for z in (x, y))
        if is_floats and "mask" not in name and (pair := lined_up(x.tensor, y.tensor)):
            a, b = (Sketch.of(tensor).rows for tensor in pair)
            least = 2 * roundoff(*pair) * (x.tensor.dtype != y.tensor.dtype)
            is_far = (a - b).norm() > max(tolerance, least, 1e-12) * a.norm()
            if is_far and not is_rounded_copy(*pair):
                return name
    return None
