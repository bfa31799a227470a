"""A report on a whole model."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tenon._core import Error
from tenon._course import Drift
from tenon._findings import Findings
from tenon._gap import Gap
from tenon._progress import stage
from tenon._report import Report
from tenon._side import Side
from tenon._step import Evidence, Step
from tenon._torch.courses.training import Updates
from tenon._torch.courses.transcript import Transcript
from tenon._torch.execution.runner import Runner
from tenon._torch.explaining.comparison import Chain, Comparison, describe_inputs
from tenon._torch.explaining.generating import find_parting, report_on_step
from tenon._torch.explaining.measures import count_non_finite, gap_in_results
from tenon._torch.explaining.paths import ModulePaths
from tenon._torch.explaining.refetch import Refetch
from tenon._torch.explaining.switches import try_switches
from tenon._torch.interception.aten import AtenCall, Handler, is_plain
from tenon._torch.subjects.subject import Run, Subject

AUTOCAST_NOTE = (
    "Autocast casts other ops on a CPU than on a GPU. The gap in the results has each side's own "
    "casts; call by call, both sides have the GPU's."
)

UNFOLLOWED_NOTE = (
    "The function looks up indices that it has chosen, but not as a loop that Tenon can follow "
    "token by token. So the report has no flip, and covers every call."
)


def report_on(subject: Subject, a: Side, b: Side) -> Report:
    """A generation shows itself at its first token, so other functions need no run to tell."""
    subject = subject.on(Runner(b).device)
    with stage("comparing the sides"):
        survey = Survey(subject, a, b)
        transcript = Transcript(survey.updates, lambda so_far: so_far.has_fed_back)
        run = survey.take(transcript)
        if not (run.is_stopped or transcript.finish(run.output)):
            return survey.report()
        parting = find_parting(subject, a, b)
        if parting and parting.is_whole_story:
            return report_on_step(parting, a, b)
        report = report_on_calls(subject, a, b)
        report.notes += [UNFOLLOWED_NOTE] * (parting is None)
        return parting.add_to(report, None) if parting else report


def report_on_calls(
    subject: Subject,
    a: Side,
    b: Side,
    keep: Callable[[int, AtenCall], Callable[[Any], None]] | None = None,
    fetch: Callable[[Step], Evidence] | None = None,
) -> Report:
    """On all of them, also in a generation."""
    with stage("comparing the sides"):
        survey = Survey(subject.on(Runner(b).device), a, b, keep, fetch)
        survey.take(survey.updates)
        return survey.report()


class Survey:
    """One run in which every call is measured, and the report that follows from it."""

    def __init__(
        self,
        subject: Subject,
        a: Side,
        b: Side,
        keep: Callable[[int, AtenCall], Callable[[Any], None]] | None = None,
        fetch: Callable[[Step], Evidence] | None = None,
    ) -> None:
        self._subject, self._chain = subject, Chain(Runner(a), Runner(b))
        fetch = fetch or Refetch(subject, a, b)
        self._comparison = Comparison(self._chain, ModulePaths(), fetch, keep)
        self._gaps: list[float] = []
        # A bound method would make a cycle, and keep the run's tensors until Python collects it.
        self.updates = Updates(self._comparison, partial(_note_gap, self._gaps, self._chain))

    def take(self, handle: Handler) -> Run:
        """The handler is `updates`, or passes its calls on to that."""
        with self._comparison.paths, self.updates:
            self._run, self._own, self._theirs = _results_of_both(
                self._subject, self._chain, handle, self.updates.finish
            )
        return self._run

    def report(self) -> Report:
        comparison, a, b = self._comparison, self._chain.a, self._chain.b
        if not self._theirs and not comparison.steps:
            raise Error(
                "the function computes no tensor and sets no gradient: nothing is left to compare"
            )
        gap = gap_in_results(self._own, self._theirs)
        calls = {(step.op, step.inputs) for step in comparison.steps}
        return Report(
            a=a.describe(),
            b=b.describe(),
            gap=gap,
            ops=comparison.steps,
            unrounded=dict((+comparison.unrounded).most_common()),
            trials=list(try_switches(self._subject, a.side, b.side, calls, gap, _measure)),
            notes=[AUTOCAST_NOTE] * self._run.saw_autocast,
            random=dict(comparison.random.most_common()),
            non_finite={"a": count_non_finite(self._own), "b": count_non_finite(self._theirs)},
            drift=Drift(self._gaps) if len(self._gaps) > 1 else None,
        )


def _note_gap(gaps: list[float], chain: Chain, weights: list[Any]) -> None:
    gap = gap_in_results([chain.shadows.of(weight) for weight in weights], weights)
    gaps.append(gap.relative if gap else 0.0)


def trials_on(subject: Subject, a: Side, b: Side, call: AtenCall) -> Findings:
    """Only the gap and what closes it, for a function that makes this one call."""
    gap, calls = _measure(subject, a, b), {(call.label, describe_inputs(call))}
    trials = list(try_switches(subject, a, b, calls, gap, _measure))
    return Findings(str(a), str(b), gap, ops=[], unrounded={}, trials=trials)


def _results_of_both(
    subject: Subject, chain: Chain, handle: Handler, finish: Callable[[], None] = lambda: None
) -> tuple[Run, list[Any], list[Any]]:
    with subject.running(chain.b, handle) as run:
        finish()
        own = [(chain.shadows.of(x) if is_plain(x) else x).clone() for x in run.results]
        theirs = [x.clone() for x in run.results]
    casts_differ = run.saw_autocast and not run.is_stopped
    return run, subject.results_on(chain.a) if casts_differ else own, theirs


def _measure(subject: Subject, a: Side, b: Side) -> Gap | None:
    """Between portable or invariant sides it is as strict as their blocks are."""
    chain = Chain(Runner(a), Runner(b))

    def strictly(call: AtenCall) -> Any:
        could_differ, (_, outcome) = call.rounds or call.is_draw, chain.run_both(call)
        if could_differ and not outcome.fidelity:
            raise Error(f"{call.label} is not {a.settings['profile']}")
        return outcome.results

    handle = strictly if a.is_reproducible and b.is_reproducible else chain
    return gap_in_results(*_results_of_both(subject, chain, handle)[1:])
