"""A report on a whole model."""

from collections.abc import Callable
from typing import Any

from tenon._core import Error
from tenon._findings import Findings
from tenon._gap import Gap
from tenon._progress import stage
from tenon._report import Report
from tenon._side import Side
from tenon._step import Evidence, Step, UnrepeatableError
from tenon._torch.execution.runner import Runner
from tenon._torch.explaining.comparison import Chain, Comparison, describe_inputs
from tenon._torch.explaining.evidence import gather_evidence
from tenon._torch.explaining.measures import count_non_finite, gap_in_results
from tenon._torch.explaining.paths import ModulePaths
from tenon._torch.explaining.switches import try_switches
from tenon._torch.interception.aten import AtenCall, Handler, is_plain
from tenon._torch.subjects.subject import Run, Stop, Subject

AUTOCAST_NOTE = (
    "Autocast casts other ops on a CPU than on a GPU. The gap in the results has each side's own "
    "casts; call by call, both sides have the GPU's."
)


def report_on(
    subject: Subject,
    a: Side,
    b: Side,
    keep: Callable[[int, AtenCall], Callable[[Any], None]] | None = None,
    fetch: Callable[[Step], Evidence] | None = None,
) -> Report:
    chain = Chain(Runner(a), Runner(b))
    subject = subject.on(chain.b.device)
    with stage("comparing the sides"):
        with ModulePaths() as paths:
            fetch = fetch or Refetch(subject, a, b)
            comparison = Comparison(chain, paths, fetch, keep)
            run, own, theirs = _results_of_both(subject, chain, comparison)
        if not theirs and not comparison.steps:
            raise Error(
                "the function computes no tensor and sets no gradient: nothing is left to compare"
            )
        gap = gap_in_results(own, theirs)
        calls = {(step.op, step.inputs) for step in comparison.steps}
        return Report(
            a=chain.a.describe(),
            b=chain.b.describe(),
            gap=gap,
            ops=comparison.steps,
            unrounded=dict((+comparison.unrounded).most_common()),
            trials=list(try_switches(subject, a, b, calls, gap, _measure)),
            notes=[AUTOCAST_NOTE] * run.saw_autocast,
            random=dict(comparison.random.most_common()),
            non_finite={"a": count_non_finite(own), "b": count_non_finite(theirs)},
        )


def trials_on(subject: Subject, a: Side, b: Side, call: AtenCall) -> Findings:
    """Only the gap and what closes it, for a function that makes this one call."""
    gap, calls = _measure(subject, a, b), {(call.label, describe_inputs(call))}
    trials = list(try_switches(subject, a, b, calls, gap, _measure))
    return Findings(str(a), str(b), gap, ops=[], unrounded={}, trials=trials)


def _results_of_both(
    subject: Subject, chain: Chain, handle: Handler
) -> tuple[Run, list[Any], list[Any]]:
    with subject.running(chain.b, handle) as run:
        own = [(chain.shadows.of(x) if is_plain(x) else x).clone() for x in run.results]
        theirs = [x.clone() for x in run.results]
    return run, subject.results_on(chain.a) if run.saw_autocast else own, theirs


def _measure(subject: Subject, a: Side, b: Side) -> Gap | None:
    """Between portable sides it is as strict as `tenon.portable()`."""
    chain = Chain(Runner(a), Runner(b))

    def strictly(call: AtenCall) -> Any:
        could_differ, (_, outcome) = call.rounds or call.is_draw, chain.run_both(call)
        if could_differ and not outcome.fidelity:
            raise Error(f"{call.label} is not portable")
        return outcome.results

    handle = strictly if a.is_portable and b.is_portable else chain
    return gap_in_results(*_results_of_both(subject, chain, handle)[1:])


class Refetch:
    """Runs the model again, as far as one of its calls."""

    def __init__(self, subject: Subject, a: Side, b: Side) -> None:
        self.subject, self.a, self.b = subject, a, b

    def __call__(self, step: Step) -> Evidence:
        runner, passed = Runner(self.b), 0
        found: list[Evidence] = []

        def handle(call: AtenCall) -> Any:
            nonlocal passed
            if call.rounds and passed == step.index:
                if (call.label, describe_inputs(call)) == (step.op, step.inputs):
                    found.append(gather_evidence(call, self.a, self.b))
                raise Stop
            passed += call.rounds
            return runner.run(call).results

        with stage(f"fetching call {step.index}"):
            self.subject.results_unless_stopped(runner, handle)
        if not found:
            raise UnrepeatableError(
                f"call {step.index} is no longer {step.op}: the model has changed"
            )
        return found[0]
