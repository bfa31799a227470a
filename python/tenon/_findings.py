"""What is known of a whole model, and the conclusions from it."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tenon._core import remedy_helps
from tenon._course import Drift, Flip, Generation
from tenon._divergence import Divergence
from tenon._doubt import Doubt
from tenon._explanation import Explanation
from tenon._gap import Gap
from tenon._step import NonFinite, Step, UnrepeatableError


class AdviceTrial(NamedTuple):
    """A line of PyTorch, and the gap in the results when the model ran with it."""

    line: str
    gap: Gap


class Source(NamedTuple):
    """A kind of op, with its share of what all calls add, and why its worst call differs."""

    op: str
    calls: int
    share: float
    worst: Step
    explanation: Explanation | None

    @property
    def verdict(self) -> str | None:
        """Of its worst call, if that was modelled and explained.

        Only a result observed on b can be a fault. Side a is the reference, so an error of its own
        is arithmetic that Tenon does not know.
        """
        if self.explanation is None or not self.worst.is_modelled:
            return None
        if self.explanation.verdict != "fault":
            return self.explanation.verdict
        answer = self.explanation.as_dict()
        is_b_alone = self.worst.fidelity == "observed" and not answer["a"]["faulty"]
        return "fault" if is_b_alone else "unexplained"


@dataclass(repr=False)
class Findings:
    a: str
    b: str
    gap: Gap | None
    """In the model's results, and in the gradients that it set."""
    ops: list[Step]
    unrounded: dict[str, int]
    """How often each op ran that only moves or selects values, alike on every device."""
    trials: list[AdviceTrial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    random: dict[str, int] = field(default_factory=dict)
    """How often each random op ran. Both sides had b's draws."""
    non_finite: dict[str, NonFinite] = field(default_factory=dict)
    """In the results of "a" and of "b"."""
    flip: Flip | None = field(default=None, kw_only=True)
    generation: Generation | None = field(default=None, kw_only=True)
    """Set for any function that generates tokens, also where none flips."""
    drift: Drift | None = field(default=None, kw_only=True)
    """Set for a function that takes several training steps."""
    unlisted: Counter[tuple[Doubt, str]] = field(default_factory=Counter, kw_only=True)
    """The doubtful calls of a whole generation, of which `ops` has only a step."""
    divergence: Divergence | None = field(default=None, kw_only=True)
    """Where `compare` found two runs to part. The verdict and the cause are then its own."""
    sources: list[Source] = field(init=False)

    def __post_init__(self) -> None:
        self.sources = [] if self.divergence else list(_find_sources(self.ranked))

    @property
    def ranked(self) -> list[Step]:
        """The calls that add to the gap, the worst first."""
        adding = [step for step in self.ops if step.added and step.added.differing]
        return sorted(adding, key=_added, reverse=True)

    @property
    def verdict(self) -> str:
        """A fault or an overflow in a modelled call stands, whatever else is unknown."""
        if self.divergence:
            stands = self.divergence.verdict in ("fault", "range") or not self.doubts
            return self.divergence.verdict if stands else "unknown"
        found = {source.verdict for source in self.sources}
        if "fault" in found:
            return "fault"
        if "range" in found or any(s.is_modelled and math.isinf(_added(s)) for s in self.ops):
            return "range"
        if self.doubts or not (self.ops or self.gap):
            return "unknown"
        return "rounding" if self._differs else "identical"

    @property
    def doubts(self) -> dict[Doubt, dict[str, int]]:
        """The calls that the verdict cannot vouch for, counted by reason and op."""
        found: dict[Doubt, Counter[str]] = {doubt: Counter() for doubt in Doubt}
        for step in self.ops:
            if step.doubt:
                found[step.doubt][step.op] += 1
        for (doubt, op), count in self.unlisted.items():
            found[doubt][op] = max(found[doubt][op], count)
        found[Doubt.UNEXPLAINED].update(s.op for s in self.sources if s.verdict == "unexplained")
        found[Doubt.RANDOM].update(self.random)
        return {
            doubt: dict(ops.most_common())
            for doubt, ops in found.items()
            if ops and not (doubt.is_slight and self._differs)
        }

    @property
    def unknown(self) -> dict[str, int]:
        """The same calls, by op alone."""
        return dict(sum(map(Counter, self.doubts.values()), Counter[str]()))

    @property
    def cause(self) -> str | None:
        """The main cause in the main source, or in the call at which two runs part."""
        if self.divergence:
            return self.divergence.cause
        explanation = self.sources[0].explanation if self.sources else None
        return explanation.causes[0] if explanation and explanation.causes else None

    @property
    def first(self) -> Step | None:
        """The first call that makes the results differ."""
        if self.divergence:
            return self.divergence.first
        return min(self.ranked, key=lambda step: step.index, default=None)

    @property
    def closer(self) -> str | None:
        """Which of two runs is nearer the truth: "a", "b" or "tie"."""
        return self.divergence.closer if self.divergence else None

    @property
    def advice(self) -> AdviceTrial | None:
        """The line that closes most of the gap, if one does."""
        good = [trial for trial in self.trials if self.gap and closes(trial.gap, self.gap)]
        return min(good, key=lambda trial: trial.gap.relative, default=None)

    @property
    def coverage(self) -> float:
        """The share of the floating-point work that Tenon has the ops for."""
        whole = sum(step.work for step in self.ops)
        return sum(step.work for step in self.ops if step.covered) / whole if whole else 1.0

    @property
    def uncovered(self) -> dict[str, int]:
        """How often each op ran that Tenon lacks."""
        return dict(Counter(step.op for step in self.ops if not step.covered).most_common())

    @property
    def _differs(self) -> bool:
        return bool(self.sources or self.flip or (self.gap and self.gap.differing))


def closes(left: Gap, before: Gap) -> bool:
    return remedy_helps(before.relative, left.relative)


def _added(step: Step) -> float:
    return step.added.relative if step.added else 0.0


def _find_sources(ranked: list[Step]) -> Iterable[Source]:
    """Independent errors add in their squares. The few kinds that matter are explained."""
    most_explained, least_share = 3, 0.05
    weights: dict[str, float] = {}
    for step in ranked:
        weights[step.op] = weights.get(step.op, 0) + min(_added(step), 1e6) ** 2
    whole = sum(weights.values()) or 1
    for place, op in enumerate(sorted(weights, key=weights.__getitem__, reverse=True)):
        steps, share = [step for step in ranked if step.op == op], weights[op] / whole
        matters = place == 0 or (place < most_explained and share >= least_share)
        explanation = _explanation_of(steps[0]) if matters and steps[0].covered else None
        yield Source(op, len(steps), share, steps[0], explanation)


def _explanation_of(step: Step) -> Explanation | None:
    try:
        explanation = step.explain()
    except UnrepeatableError:  # as when its threads race: the gaps still stand
        return None
    is_misjudged = explanation.verdict == "fault" and not step.is_modelled
    return None if is_misjudged else explanation
