"""Trying lines of advice on two functions of no arguments, which close over what a line changes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial, wraps
from types import FunctionType
from typing import Any

import torch

from tenon._core import Error
from tenon._findings import AdviceTrial
from tenon._gap import Gap
from tenon._progress import advance, stage
from tenon._side import Side
from tenon._torch.comparing.compiled import really_returned
from tenon._torch.comparing.results import gap_in, matching_order
from tenon._torch.comparing.running import (
    Training,
    count_returned,
    results_in,
    runs_compiled,
    trace_of,
)
from tenon._torch.comparing.tracing import as_tensor
from tenon._torch.courses.training import Updates
from tenon._torch.execution.runner import Runner
from tenon._torch.explaining.switches import Calls, try_switches
from tenon._torch.interception.aten import AtenCall, tensors_in
from tenon._torch.subjects.snapshot import global_names, underlying_function
from tenon._torch.subjects.spelling import Spelling
from tenon._torch.subjects.subject import Subject

Assign = Callable[[Any], None]


def _variables(function: Any) -> Iterator[tuple[str, Any, Assign]]:
    """The modules and tensors that it names, also in the functions of its file that it calls."""
    root = underlying_function(function)
    pending, seen = [root], set()
    while pending:
        inner = pending.pop()
        if (
            not isinstance(inner, FunctionType)
            or inner in seen
            or inner.__globals__ is not root.__globals__
        ):
            continue
        seen.add(inner)
        for name, value, assign in _named_by(inner):
            if isinstance(value, torch.nn.Module) or any(True for _ in tensors_in(value)):
                yield name, value, assign
            elif callable(value):
                pending.append(underlying_function(value))


def _named_by(function: FunctionType) -> Iterator[tuple[str, Any, Assign]]:
    scope = function.__globals__
    for name in filter(scope.__contains__, global_names(function.__code__)):
        yield name, scope[name], partial(scope.__setitem__, name)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            yield name, cell.cell_contents, partial(setattr, cell, "cell_contents")


def _after(line: str, subject: Subject, variables: dict[str, Any]) -> Subject:
    """The subject, as it would run had the line stood before it in the user's program."""
    function = subject.function

    @wraps(function, updated=())
    def run() -> Any:
        scope = {"torch": torch, **variables}
        exec(line, scope)
        with ExitStack() as stack:
            for name, value, assign in list(_variables(function)):
                if variables[name] is value and scope[name] is not value:
                    stack.callback(assign, value)
                    assign(scope[name])
            return function()

    return replace(subject, function=run)


@dataclass(frozen=True)
class _Both(Subject):
    """Stands for the two runs where lines of advice are drawn up."""

    variables: Any = None

    @property
    def spelling(self) -> Spelling:
        spelling = Spelling(self.function, (), {})
        spelling.variables, spelling.call = self.variables, "run()"
        return spelling


class Adviser:
    def __init__(
        self, subjects: Sequence[Subject], side: Side, are_compiled: Sequence[bool]
    ) -> None:
        self._subjects, self._side, self._are_compiled = subjects, side, are_compiled
        self._variables = {name: x for run in subjects for name, x, _ in _variables(run.function)}

    def against_rounding(self, calls: Calls, gap: Gap | None) -> list[AdviceTrial]:
        first = self._subjects[0]
        both = _Both(first.function, (), {}, first.restore_process, variables=self._variables)

        def measure(changed: Subject, side: Side, _: Side) -> Gap | None:
            return self._gap_after(changed.line, side)

        return list(try_switches(both, self._side, self._side, calls, gap, measure))

    def against_training_mode(self) -> list[AdviceTrial]:
        modules = {k: x for k, x in self._variables.items() if isinstance(x, torch.nn.Module)}
        names = [k for k, module in modules.items() if any(x.training for x in module.modules())]
        line = "; ".join(f"{name}.eval()" for name in names)
        with stage(f"trying {line}"):
            gap = self._gap_after(line, self._side) if line else None
        return [AdviceTrial(line, gap)] if gap else []

    def _gap_after(self, line: str, side: Side) -> Gap | None:
        runs = zip(self._subjects, self._are_compiled, strict=True)
        changed = [(_after(line, x, self._variables) if line else x, y) for x, y in runs]
        (a, _), (b, returned) = (_results_of(subject, Runner(side), y) for subject, y in changed)
        return gap_in(a, [b[i] for i in matching_order(a, b, returned)])


def _results_of(subject: Subject, runner: Runner, is_compiled: bool) -> tuple[list[Any], int]:
    """With how many of them the function returned."""
    if is_compiled and runs_compiled(subject, runner.side):
        traced = trace_of(subject, runner)
        return really_returned(subject, traced), traced.trace.returned

    def handle(call: AtenCall) -> Any:
        advance(call.name)
        must_be_covered = runner.side.is_reproducible and (call.rounds or call.is_draw)
        outcome = runner.run(call)
        if must_be_covered and not outcome.fidelity:
            raise Error(f"{call.label} is not {runner.side.settings['profile']}")
        return outcome.results

    training = Training()
    with Updates(handle, training) as updates, subject.running(runner, updates) as run:
        updates.finish()
        return [as_tensor(x).clone() for x in results_in(run, training)], count_returned(run)
