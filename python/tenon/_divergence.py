from dataclasses import dataclass
from typing import Any

from tenon._explanation import Explanation
from tenon._step import Step


@dataclass(frozen=True)
class Divergence:
    """Where and why two runs part: what `compare` concludes."""

    verdict: str
    """If every call was modelled."""
    cause: str | None = None
    reason: str = ""
    """A sentence in place of the verdict's usual one."""
    details: tuple[str, ...] = ()
    first: Step | None = None
    proved: bool = False
    explanation: Explanation | None = None
    """Of the first call."""
    errors: tuple[float, float] | None = None
    """How far the results of a and of b lie from the truth, relative to its norm."""

    @property
    def closer(self) -> str | None:
        even = 1.01
        if self.errors is None:
            return self.explanation.closer if self.explanation else None
        a, b = self.errors
        return "a" if a * even < b else "b" if b * even < a else "tie"

    def as_dict(self) -> dict[str, Any]:
        return {
            "proved": self.proved,
            "sentences": [*filter(None, [self.reason]), *self.sentences],
            "errors": self.errors and dict(zip("ab", self.errors, strict=True)),
            "explanation": self.explanation and self.explanation.as_dict(),
        }

    @property
    def sentences(self) -> list[str]:
        sentences = list(self.details)
        if first := self.first:
            where = f"#{first.index}, {first.op} of {first.inputs} in {first.place}"
            cause = f" The cause is `{self.cause}`." * bool(self.cause)
            sentences.insert(0, f"The first call that makes the runs differ is {where}.{cause}")
        nearer = f"Run {self.closer} is" if self.closer != "tie" else "Neither run is"
        if self.errors:
            a, b = self.errors
            sentences.append(
                f"{nearer} nearer the truth: against a replay in float64, the results of a are off "
                f"by {a:.3g} of their norm, and those of b by {b:.3g}."
            )
        elif self.closer:
            sentences.append(f"{nearer} nearer the exact result of that call.")
        return sentences
