from dataclasses import dataclass, replace
from typing import Any

from tenon._divergence import Divergence
from tenon._step import Evidence
from tenon._torch.comparing.alignment import Link
from tenon._torch.comparing.trace import Call


@dataclass(frozen=True)
class Conclusion:
    """Where and why two runs part, before the calls have their places in the report."""

    divergence: Divergence
    call: Call | None = None
    link: Link | None = None
    """Which of the call's links it is, if that matters."""
    evidence: Evidence | None = None
    has_same_inputs: bool = False

    def having(self, **changes: Any) -> "Conclusion":
        """With those fields of its divergence changed."""
        return replace(self, divergence=replace(self.divergence, **changes))


def given_other(call: Call, what: str, *details: str) -> Conclusion:
    op = "a cast" if call.step.op == "_to_copy" else call.step.op
    reason = f"The runs compute different things: {op} in {call.step.place} is given"
    return Conclusion(
        Divergence("fault", "inputs", f"{reason} {what}.", details, proved=True), call
    )
