"""A run's calls, with the values that each read and wrote, and where those came from."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tenon._case import Case
from tenon._side import Side
from tenon._step import Step
from tenon._torch.execution.runner import case_of
from tenon._torch.interception.aten import AtenCall
from tenon._torch.judging.tape import TapedTensor


@dataclass(eq=False)
class Operand:
    """A tensor as it was when a call read it."""

    tensor: Any
    place: TapedTensor | None = None
    sources: tuple["Output", ...] = ()
    """What the run had written to its memory. A tensor from outside the run has none."""
    is_weight: bool = False

    @property
    def is_float(self) -> bool:
        return bool(self.tensor.is_floating_point() or self.tensor.is_complex())

    @property
    def is_given(self) -> bool:
        return not self.sources


@dataclass(eq=False)
class Output(Operand):
    """A tensor as it was when a call had written it."""

    call: "Call" = field(kw_only=True, repr=False)
    is_read: bool = False
    """By a call that the results rest on, or as a result."""


@dataclass(eq=False)
class Call:
    step: Step
    """What a report says of it. The index is its place in its own run."""
    arguments: dict[str, Any]
    """With an Operand for each tensor."""
    operands: list[Operand]
    rounds: bool
    outputs: list[Output] = field(default_factory=list)
    overload: Any = None
    """ATen's, if the call can be made again."""
    positional: int = 0
    flags: dict[str, Any] = field(default_factory=dict)
    is_random: bool = False
    is_compiled: bool = False
    carries_data: bool = True
    """Whether it computes from given floats or from draws, unlike one that builds a mask."""
    recorded: Case | None = None

    @property
    def sources(self) -> list[Output]:
        return [source for operand in self.operands for source in operand.sources]

    @property
    def narrows(self) -> bool:
        """Whether it is a cast that drops bits."""
        sizes = [x.tensor.itemsize for x in (*self.operands[-1:], *self.outputs[:1]) if x.is_float]
        return self.step.op in ("_to_copy", "copy") and len(sizes) == 2 and sizes[0] > sizes[1]

    def again(self, value_of: Callable[[Any], Any]) -> AtenCall:
        """With `value_of` each argument, or of each item of one that is a list."""
        named = [
            (name, [*map(value_of, given)] if isinstance(given, list) else value_of(given))
            for name, given in self.arguments.items()
        ]
        args = tuple(value for _, value in named[: self.positional])
        return AtenCall(self.overload, args, dict(named[self.positional :]))

    def case(self) -> Case | None:
        """None if Tenon lacks the op."""
        if self.overload is None or not self.step.covered:
            return self.recorded
        return case_of(self.again(lambda x: x.tensor if isinstance(x, Operand) else x), self.flags)


@dataclass(eq=False)
class Memory:
    """One of a run's storages."""

    dtype: Any
    size: int
    """In elements."""
    initial: Any = None
    """A copy of a storage that was there before the run wrote to it."""


@dataclass(eq=False)
class Trace:
    name: str
    side: Side | None = None
    """None for a run that was made elsewhere."""
    calls: list[Call] = field(default_factory=list)
    results: list[Operand] = field(default_factory=list)
    returned: int = 0
    """How many of the results the function returned. The others are gradients and weights."""
    memories: list[Memory] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unrecorded: set[str] = field(default_factory=set)
    """The ops that a recording leaves out, as they do not round."""

    @property
    def outputs(self) -> Iterator[Output]:
        """Those of floats that anything reads."""
        return (x for call in self.calls for x in call.outputs if x.is_read and x.is_float)

    @property
    def given(self) -> Iterator[Operand]:
        """The floats that come from outside the run: its weights, inputs and caches."""
        return (x for call in self.calls for x in call.operands if x.is_given and x.is_float)

    @property
    def result_sources(self) -> list[Output]:
        return [source for result in self.results for source in result.sources]

    @property
    def is_compiled(self) -> bool:
        return any(call.is_compiled for call in self.calls)

    def prune(self) -> None:
        """Keeps only the calls that the results rest on, or a number that Python has read."""
        reads = [call for call in self.calls if call.step.op == "_local_scalar_dense"]
        start = self.result_sources + [source for call in reads for source in call.sources]
        needed = upstream(start, lambda _: True)
        for output in needed:
            output.is_read = True
        self.calls = sorted([*calls_of(needed), *reads], key=lambda call: call.step.index)


def upstream(start: Iterable[Output], passes: Callable[[Output], bool]) -> list[Output]:
    """The outputs that are reached by going back through those that pass, in their run's order."""
    reached: dict[Output, None] = {}
    expanded, pending = set(), list(start)
    while pending:
        output = pending.pop()
        if output not in reached and passes(output):
            reached[output] = None
            if output.call not in expanded:
                expanded.add(output.call)
                pending += output.call.sources
    return sorted(reached, key=lambda output: output.call.step.index)


def calls_of(outputs: Iterable[Output]) -> list[Call]:
    return list(dict.fromkeys(output.call for output in outputs))
