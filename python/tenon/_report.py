"""What is known of a whole model, and the conclusions from it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

from tenon._explanation import Explanation, Page
from tenon._gap import Gap
from tenon._step import Step

WORTHWHILE = 4  # times smaller, as for a single op


class Trial(NamedTuple):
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


@dataclass(repr=False)
class Report(Page):
    """Why the results of a model differ between two sides."""

    a: str
    b: str
    gap: Gap | None
    """In its results, and in the gradients that it set."""
    ops: list[Step]
    unrounded: dict[str, int]
    """How often each op ran that only moves or selects values, alike on every device."""
    trials: list[Trial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sources: list[Source] = field(init=False)

    def __post_init__(self) -> None:
        self.sources = list(_find_sources(self.ranked))

    @property
    def ranked(self) -> list[Step]:
        """The calls that add to the gap, the worst first."""
        adding = [step for step in self.ops if step.added and step.added.differing]
        return sorted(adding, key=_added, reverse=True)

    @property
    def verdict(self) -> str:
        """The gravest among the sources that were explained."""
        found = {source.explanation.verdict for source in self.sources if source.explanation}
        if any(_added(step) == float("inf") for step in self.ops):
            found.add("range")
        differs = self.sources or (self.gap and self.gap.differing)
        mild = "rounding" if differs else "identical"
        return next((verdict for verdict in ("fault", "range") if verdict in found), mild)

    @property
    def cause(self) -> str | None:
        """The main cause in the main source."""
        explanation = self.sources[0].explanation if self.sources else None
        return explanation.causes[0] if explanation and explanation.causes else None

    @property
    def advice(self) -> Trial | None:
        """The switch that closes most of the gap, if one does."""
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

    def as_dict(self) -> dict[str, Any]:
        """For JSON. Later versions may add keys."""
        return {
            "verdict": self.verdict,
            "cause": self.cause,
            "advice": self.advice and self.advice.line,
            "coverage": self.coverage,
            "a": self.a,
            "b": self.b,
            "gap": _plain(self.gap),
            "trials": [{"line": line, "gap": _plain(gap)} for line, gap in self.trials],
            "notes": self.notes,
            "unrounded": self.unrounded,
            "ops": [
                {f.name: _plain(getattr(step, f.name)) for f in fields(step) if f.repr}
                for step in self.ops
            ],
        }

    def html(self) -> str:
        from tenon._report_html import page

        return page(self)

    def __str__(self) -> str:
        from tenon._report_text import text

        return text(self)


def closes(left: Gap, before: Gap) -> bool:
    return left.relative < before.relative and left.relative * WORTHWHILE <= before.relative


def _plain(value: Any) -> Any:
    return asdict(value) if isinstance(value, Gap) else value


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
        explanation = steps[0].explain() if matters and steps[0].covered else None
        yield Source(op, len(steps), share, steps[0], explanation)
