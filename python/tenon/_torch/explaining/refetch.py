"""A call's inputs, from another run of the model."""

from typing import Any

from tenon._progress import stage
from tenon._side import Side
from tenon._step import Evidence, Step, UnrepeatableError
from tenon._torch.execution.runner import Runner
from tenon._torch.explaining.comparison import describe_inputs
from tenon._torch.explaining.evidence import gather_evidence
from tenon._torch.interception.aten import AtenCall
from tenon._torch.subjects.subject import Stop, Subject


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
