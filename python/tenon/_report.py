from dataclasses import asdict, fields, is_dataclass
from typing import Any

from tenon._doubt import Doubt
from tenon._explanation import Page
from tenon._findings import Findings
from tenon._report_html import page
from tenon._report_text import text
from tenon._step import Step


class Report(Findings, Page):
    """Why the results of a model differ between two sides."""

    def as_dict(self) -> dict[str, Any]:
        """For JSON. Later versions may add keys."""
        drift = self.drift
        return {
            "verdict": self.verdict,
            "unknown": self.unknown,
            "doubts": {doubt.value: ops for doubt, ops in self.doubts.items()},
            "cause": self.cause,
            "first": self.first and _fields_of(self.first),
            "closer": self.closer,
            "divergence": self.divergence and self.divergence.as_dict(),
            "advice": self.advice and self.advice.line,
            "coverage": self.coverage,
            "a": self.a,
            "b": self.b,
            "gap": _plain(self.gap),
            "flip": _plain(self.flip),
            "generation": _plain(self.generation),
            "drift": drift and {"step": drift.step, "jump": drift.jump, **asdict(drift)},
            "non_finite": {side: _plain(found) for side, found in self.non_finite.items()},
            "trials": [{"line": line, "gap": _plain(gap)} for line, gap in self.trials],
            "notes": self.notes,
            "unrounded": self.unrounded,
            "random": self.random,
            "ops": [_fields_of(step) for step in self.ops],
        }

    def html(self) -> str:
        return page(self)

    def __str__(self) -> str:
        return text(self)


def _fields_of(step: Step) -> dict[str, Any]:
    return {f.name: _plain(getattr(step, f.name)) for f in fields(step) if f.repr}


def _plain(value: Any) -> Any:
    if isinstance(value, Doubt):
        return value.value
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
