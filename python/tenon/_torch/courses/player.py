"""A function that runs on one side by itself, with that side's own routes and decisions."""

from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from tenon._doubt import Doubt, doubt_from
from tenon._torch.execution.runner import Outcome, Runner
from tenon._torch.explaining.measures import is_comparable
from tenon._torch.explaining.replay import replay, results_of, with_own_targets
from tenon._torch.interception.aten import AtenCall, Handler, is_plain
from tenon._torch.interception.unseen import enclosing_recurrent, is_inside_compiled_code
from tenon._torch.subjects.subject import Run, Subject


@dataclass(frozen=True)
class Player:
    """As a handler, it runs a call on its side."""

    subject: Subject
    runner: Runner
    host: Runner | None = None
    """The side that holds the tensors and draws the random numbers, if that is another device."""
    doubts: Counter[tuple[Doubt, str]] = field(default_factory=Counter)
    """The calls so far that were not modelled, by reason and op."""

    def running(self, handle: Handler) -> AbstractContextManager[Run]:
        return self.subject.running(self.host or self.runner, handle)

    def __call__(self, call: AtenCall) -> Any:
        if call.is_bookkeeping:
            return call.run()
        if self.runner.side.is_pytorch and not self.host and not is_inside_compiled_code():
            return call.run()
        rounds = call.rounds
        results, fidelity = self._as_guest(call) if self.host else self.runner.run(call)
        if rounds and (doubt := self._doubt(fidelity)):
            self.doubts[doubt, call.label] += 1
        return results

    def _as_guest(self, call: AtenCall) -> Outcome:
        if not call.rounds or call.is_random or not all(map(is_plain, call.tensors)):
            return Outcome(call.run(), None)
        own, fidelity = replay(self.runner, with_own_targets(call))
        results = call.run()
        for result, values in zip(results_of(call, results), own or [], strict=False):
            if is_comparable(result) and is_comparable(values) and result.shape == values.shape:
                result.copy_(values)
        return Outcome(results, fidelity if own else None)

    def _doubt(self, fidelity: str | None) -> Doubt | None:
        if enclosing_recurrent.get() and self.runner.side.is_simulated:
            return Doubt.RECURRENT
        return Doubt.COMPILED if is_inside_compiled_code() else doubt_from(fidelity)
