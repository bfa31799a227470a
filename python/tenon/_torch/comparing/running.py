"""One run of a function: its trace, and what else is needed to judge and to repeat it."""

from dataclasses import dataclass
from typing import Any

import torch

from tenon._core import Error
from tenon._exchange import is_array
from tenon._side import Side
from tenon._structure import leaves_of
from tenon._torch.comparing.trace import Trace
from tenon._torch.comparing.tracing import Tracer
from tenon._torch.courses.training import History, Updates
from tenon._torch.courses.transcript import Transcript
from tenon._torch.execution.memory import is_strided
from tenon._torch.execution.runner import Runner
from tenon._torch.explaining.paths import ModulePaths
from tenon._torch.interception.aten import tensors_in
from tenon._torch.subjects.subject import Run, Subject


class GeneratesError(Exception):
    """The function turns out to generate tokens, so that only one step is worth a trace."""


class Training(History):
    """It also holds the weights themselves."""

    def __init__(self) -> None:
        super().__init__()
        self.weights: list[Any] = []

    def __call__(self, weights: list[Any]) -> None:
        super().__call__(weights)
        self.weights = weights


@dataclass(frozen=True)
class Traced:
    trace: Trace
    history: History
    overwritten: list[tuple[Any, Any]]
    weights: list[tuple[Any, bool]]
    """Those that end the results, each with whether it is its gradient that does."""


def runs_compiled(subject: Subject, side: Side) -> bool:
    """Whether its compiled code can run as such. That takes PyTorch itself, and a whole run."""
    return side.is_pytorch and subject.cut is None


def trace_of(subject: Subject, runner: Runner, may_generate: bool = True) -> Traced:
    side, paths, history = runner.side, ModulePaths(), Training()
    tracer = Tracer(runner, paths, not runs_compiled(subject, side) and not side.is_reproducible)
    updates = Updates(tracer, history)
    transcript = Transcript(updates, lambda so_far: so_far.has_fed_back)
    with paths, updates, subject.running(runner, updates if may_generate else transcript) as run:
        if not may_generate and (run.is_stopped or transcript.finish(run.output)):
            raise GeneratesError
        updates.finish()
        results = results_in(run, history)
        if not results:
            raise Error(
                "a run returns no tensor or number, and sets no gradient: nothing to compare"
            )
        tracer.trace.results = [tracer.read_result(result) for result in results]
        tracer.finish()
        tracer.trace.returned = count_returned(run)
        weights = _owners_of(results[tracer.trace.returned :], tracer)
        return Traced(tracer.trace, history, tracer.overwritten, weights)


def results_in(run: Run, training: Training) -> list[Any]:
    """What it returned, then the gradients that it set and the weights that it trained. Plain
    numbers count only where there is none of those, as they may be timings."""
    known = {result.data_ptr() for result in filter(is_strided, run.results)}
    weights = [weight for weight in training.weights if weight.data_ptr() not in known]
    return [*run.results, *weights] or numbers_in(run.output)


def count_returned(run: Run) -> int:
    return len(list(tensors_in(run.output)) if run.results else numbers_in(run.output))


def numbers_in(output: Any) -> list[Any]:
    """With arrays of other libraries."""
    leaves = (leaf for leaf in leaves_of(output).values() if not torch.is_tensor(leaf))
    return [leaf for leaf in leaves if is_array(leaf) or isinstance(leaf, int | float)]


def _owners_of(results: list[Any], tracer: Tracer) -> list[tuple[Any, bool]]:
    leaves = list(filter(is_strided, tracer.leaves.values()))
    owners = {x.data_ptr(): (x, False) for x in leaves}
    owners |= {x.grad.data_ptr(): (x, True) for x in leaves if _has_gradient(x)}
    return [owners[x.data_ptr()] for x in results if x.data_ptr() in owners]


def _has_gradient(tensor: Any) -> bool:
    return tensor.is_leaf and tensor.grad is not None and is_strided(tensor.grad)
