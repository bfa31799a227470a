"""A report on a whole model."""

from collections.abc import Callable
from typing import Any

from tenon._core import Error
from tenon._gap import Gap, gap_between
from tenon._progress import stage
from tenon._report import Report
from tenon._side import Side
from tenon._step import Evidence, Step
from tenon._torch.aten import AtenCall
from tenon._torch.comparison import Chain, Comparison, describe_inputs, is_comparable
from tenon._torch.evidence import gather_evidence
from tenon._torch.paths import ModulePaths
from tenon._torch.runner import Runner
from tenon._torch.subject import Run, Subject
from tenon._torch.switches import try_switches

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
            comparison = Comparison(chain, paths, fetch or Refetch(subject, a, b), keep)
            with subject.running(chain.b, comparison) as run:
                results = _both_results(run, chain)
        gap = _final_gap(subject, chain, run, *results)
        trials = list(try_switches(subject, a, b, comparison.steps, gap, _measure))
        return Report(
            a=chain.a.describe(),
            b=chain.b.describe(),
            gap=gap,
            ops=comparison.steps,
            unrounded=dict((+comparison.unrounded).most_common()),
            trials=trials,
            notes=[AUTOCAST_NOTE] * run.saw_autocast,
        )


def _both_results(run: Run, chain: Chain) -> tuple[list[Any], list[Any]]:
    results = list(filter(is_comparable, run.results))
    if not results:
        raise Error(
            "the function returns no tensor and sets no gradient: nothing is left to compare"
        )
    return [chain.shadows.of(x).clone() for x in results], [x.clone() for x in results]


def _final_gap(subject: Subject, chain: Chain, run: Run, own: list[Any], theirs: list[Any]) -> Gap:
    if run.saw_autocast:
        own = list(filter(is_comparable, subject.results_on(chain.a)))
    return gap_between(zip(own, theirs, strict=False))


def _measure(subject: Subject, a: Side, b: Side) -> Gap:
    chain = Chain(Runner(a), Runner(b))
    with subject.running(chain.b, chain) as run:
        results = _both_results(run, chain)
    return _final_gap(subject, chain, run, *results)


class _Found(BaseException):
    """Stops the model, past any `except Exception` of its own."""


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
                raise _Found
            passed += call.rounds
            return runner.run(call).results

        try:
            with stage(f"fetching call {step.index}"), self.subject.running(runner, handle):
                pass
        except _Found:
            pass
        if not found:
            raise Error(f"call {step.index} is no longer {step.op}: the model has changed")
        return found[0]
