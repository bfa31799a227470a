"""A report on two runs."""

import gc
import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tenon._core import Error
from tenon._divergence import Divergence
from tenon._gap import Gap
from tenon._progress import stage
from tenon._report import Report
from tenon._side import Observed, Side
from tenon._step import Step
from tenon._torch.comparing.advice import Adviser
from tenon._torch.comparing.alignment import Alignment
from tenon._torch.comparing.causes import cause_among, links_behind_results, tie_among
from tenon._torch.comparing.compiled import cause_in_compiled, really_returned
from tenon._torch.comparing.conclusion import Conclusion
from tenon._torch.comparing.faults import FaultSearch
from tenon._torch.comparing.generating import (
    find_parting,
    runs_until,
    step_to_compare,
    with_generation,
)
from tenon._torch.comparing.recorded import align_by_values, judge_calls, trace_in
from tenon._torch.comparing.results import (
    error_of,
    fault_in,
    fits_16_bits,
    gap_in,
    is_as_accurate,
    mismatches,
    paired,
)
from tenon._torch.comparing.rows import roundoff
from tenon._torch.comparing.running import GeneratesError, runs_compiled, trace_of
from tenon._torch.comparing.steps import steps_of
from tenon._torch.comparing.study import Study
from tenon._torch.comparing.trace import Operand, Trace
from tenon._torch.comparing.tracing import as_tensor
from tenon._torch.comparing.truth import Replay
from tenon._torch.courses.training import History
from tenon._torch.execution.runner import Runner
from tenon._torch.explaining.measures import count_non_finite
from tenon._torch.subjects.subject import Subject

Source = Subject | Path | Observed
"""A function to run here, a recording's folder, or saved results."""

_NOT_LINED_UP = "The runs cannot be lined up call by call, so only their results are compared."


@dataclass(frozen=True)
class _Run:
    trace: Trace
    results: list[Any]
    """What it really returned. A recording does not hold that."""
    subject: Subject | None = None
    history: History | None = None
    """Of its weights. A trace does not have that of compiled code."""


def compare_runs(a: Source, b: Source, side: Side) -> Report:
    with stage("comparing the runs"):
        if isinstance(a, Subject) and isinstance(b, Subject):
            return _of_functions(a, b, side)
        runs = _run_of(a, "a", side), _run_of(b, "b", side)
        if isinstance(a, Observed) or isinstance(b, Observed):
            return _by_results(*runs)
        return _by_calls(*runs)


def _of_functions(a: Subject, b: Subject, side: Side) -> Report:
    with suppress(GeneratesError):
        return _advised(a, b, side, may_generate=False)
    parting = find_parting(a, b, side)
    if parting is None:
        return _advised(a, b, side)
    if not parting.is_whole_story:
        return with_generation(_advised(a, b, side), parting, None)
    meeting = step_to_compare(parting)
    return with_generation(_advised(*runs_until(parting, meeting), side), parting, meeting)


def _advised(a: Subject, b: Subject, side: Side, may_generate: bool = True) -> Report:
    runs = _run_of(a, "a", side, may_generate), _run_of(b, "b", side)
    report = _in_full(*runs)
    adviser = Adviser((a, b), side, [run.trace.is_compiled for run in runs])
    calls = {(x.step.op, x.step.inputs) for run in runs for x in run.trace.calls if x.rounds}
    del runs
    gc.collect()  # The trials need the memory of the traces, whose calls and outputs form cycles.
    if report.verdict != "fault":
        report.trials = adviser.against_rounding(calls, report.gap)
    elif report.divergence and "training mode" in report.divergence.reason:
        report.trials = adviser.against_training_mode()
    return report


def _run_of(source: Source, name: str, side: Side, may_generate: bool = True) -> _Run:
    if isinstance(source, Path):
        return _Run(trace_in(source), [])
    if isinstance(source, Observed):
        results = [as_tensor(result) for result in source.results.values()]
        return _Run(Trace(source.name, results=[Operand(x) for x in results]), results)
    with stage(f"run {name}"):
        traced = trace_of(source, Runner(side), may_generate)
    if traced.trace.is_compiled and runs_compiled(source, side):
        return _Run(traced.trace, really_returned(source, traced), source)
    return _Run(traced.trace, [x.tensor for x in traced.trace.results], source, traced.history)


def _in_full(a: _Run, b: _Run) -> Report:
    """Of two functions."""
    study = Study(a.trace, b.trace)
    b = replace(b, results=[b.results[i] for i in study.order if i < len(b.results)])
    gap, search = _gap_in_results(a, b), FaultSearch(study)
    fault, notes = search.find(), list(mismatches(a.results, b.results))
    has_floats, truth = any(map(roundoff, a.results)), study.reference
    if fault and search.unseen is not None and _passes_for_rounding((a, b), search.unseen):
        fault = None
    if fault and has_floats and not gap.differing:
        notes.append(f"This changes no bit of the results, but: {fault.divergence.reason}")
        fault = None
    conclusion = fault or _in_rounding(a, b, study, gap)
    if search.tipped and not fault and gap.differing:
        conclusion = conclusion.having(verdict="unknown", reason=_tipped_in(search.tipped.step))
    elif conclusion.divergence.verdict in ("rounding", "range") and has_floats and not truth.opaque:
        conclusion = conclusion.having(errors=_errors(a, b, truth.results))
    if not any(link.near.any() or link.is_of_one_op for link in study.alignment.links):
        notes += [_NOT_LINED_UP] * bool(gap.differing and not conclusion.call)
    report = _report(a, b, study.alignment, conclusion, gap, notes)
    report.drift = a.history.drift_to(b.history) if a.history and b.history else None
    return report


def _tipped_in(step: Step) -> str:
    return (
        f"Rounding or a tie tips a choice in {step.op} in {step.place}, and no call before it is "
        "at fault. After it the runs compute different things, so a later fault would not show."
    )


def _passes_for_rounding(runs: tuple[_Run, _Run], side: int) -> bool:
    """A run with kernels that no trace sees, such as NumPy's, is judged as saved results are."""
    results, reference = runs[side].results, runs[1 - side]
    if reference.subject is None or reference.subject.cut:
        return False
    return _forms(results) == _forms(reference.results) and not fault_in(results, reference.subject)


def _forms(results: list[Any]) -> list[tuple[Any, ...]]:
    return [(x.shape, x.dtype, x.device) for x in results]


def _in_rounding(a: _Run, b: _Run, study: Study, gap: Gap) -> Conclusion:
    alignment = study.alignment
    links = links_behind_results(alignment)
    if not gap.differing and (not links or any(map(roundoff, a.results))):
        return Conclusion(Divergence("identical"))
    eager = gap_in(*([x.tensor for x in run.trace.results] for run in (a, b)))
    conclusion = cause_among(alignment, links) if links else None
    for name, run in zip("ab", (a, b), strict=True):
        if run.subject and run.trace.is_compiled:
            own = cause_in_compiled(
                name, run.subject, run.trace, run.results, study.reference.results
            )
            if own and (conclusion is None or own.divergence.verdict != "rounding"):
                conclusion = own
            elif own and conclusion:
                details = conclusion.divergence.details + own.divergence.details
                conclusion = conclusion.having(details=details)
    if conclusion is None and eager and eager.differing:
        conclusion = tie_among(alignment)
    return conclusion or Conclusion(_from_results(a, b, gap))


def _from_results(a: _Run, b: _Run, gap: Gap) -> Divergence:
    """For results that rounding is known to explain."""
    if math.isinf(gap.relative):
        return Divergence("range", "overflow")
    has_other_dtypes = any(x.dtype != y.dtype for x, y in zip(a.results, b.results, strict=False))
    return Divergence("rounding", "dtype" if has_other_dtypes else None)


def _by_calls(a: _Run, b: _Run) -> Report:
    """Of a recording, and another or a function."""
    alignment = align_by_values(a.trace, b.trace)
    conclusion = judge_calls(alignment)
    gap = alignment.links[-1].gap_in_all_rows if alignment.links else None
    gap = gap if gap and gap.differing else None  # or the report would vouch for the results
    notes = ["A recording ends with its last call that rounds, which stands for the results."]
    if a.trace.is_compiled or b.trace.is_compiled:
        notes.append("The compiled code ran op by op, as in eager mode.")
    return _report(a, b, alignment, conclusion, gap, notes + a.trace.notes + b.trace.notes)


def _by_results(a: _Run, b: _Run) -> Report:
    """Of saved results, and others or a function."""
    if not a.results or not b.results:
        raise Error(
            "a recording holds calls and not results, so it cannot be compared with saved results"
        )
    gap, live = _gap_in_results(a, b), next((run for run in (a, b) if run.subject), None)
    if not gap.differing:
        divergence = Divergence("identical")
    elif live is None:
        divergence = Divergence(
            "unknown", reason="Results alone do not tell rounding from a fault."
        )
    else:
        divergence = _against_replay(a, b, live, gap)
    notes = [_NOT_LINED_UP, *mismatches(a.results, b.results)]
    return _report(a, b, Alignment((a.trace, b.trace), {}), Conclusion(divergence), gap, notes)


def _against_replay(a: _Run, b: _Run, live: _Run, gap: Gap) -> Divergence:
    assert live.subject
    saved = (b if live is a else a).results
    with stage("replaying the run in float64"):
        truths = Replay(live.trace).run()
    divergence = replace(_from_results(a, b, gap), errors=_errors(a, b, truths))
    if is_as_accurate(saved, live.results, truths):
        return divergence
    is_narrowed = fits_16_bits(saved) and not fits_16_bits(live.results)
    if is_narrowed or _forms(saved) != _forms(live.results)[: len(saved)]:
        reason = "The saved results err more, but come from other shapes, dtypes or devices."
        return replace(divergence, verdict="unknown", reason=reason)
    if fault := fault_in(saved, live.subject):
        return Divergence("fault", None, f"Rounding does not explain the saved results: {fault}.")
    return divergence


def _errors(a: _Run, b: _Run, truths: list[Any]) -> tuple[float, float]:
    return error_of(a.results, truths).relative, error_of(b.results, truths).relative


def _gap_in_results(a: _Run, b: _Run) -> Gap:
    if gap := gap_in(a.results, b.results):
        return gap
    shapes = (", ".join(str(list(x.shape)) for x in run.results) for run in (a, b))
    raise Error("the results cannot be compared: run a returns {} and run b {}".format(*shapes))


def _report(
    a: _Run,
    b: _Run,
    alignment: Alignment,
    conclusion: Conclusion,
    gap: Gap | None,
    notes: list[str],
) -> Report:
    is_partial = len(paired(a.results, b.results)) < max(len(a.results), len(b.results))
    if conclusion.divergence.verdict == "identical" and a.results and b.results and is_partial:
        conclusion = conclusion.having(verdict="unknown", reason="Some results are not compared.")
    steps, first = steps_of(alignment, conclusion)
    simulated = (run.trace for run in (a, b) if run.trace.side and run.trace.side.is_simulated)
    random = Counter(x.step.op for trace in simulated for x in trace.calls if x.is_random)
    return Report(
        a=a.trace.name,
        b=b.trace.name,
        gap=gap,
        ops=steps,
        unrounded={},
        notes=notes,
        random=dict(random.most_common()),
        non_finite={"a": count_non_finite(a.results), "b": count_non_finite(b.results)},
        divergence=replace(conclusion.divergence, first=first),
    )
