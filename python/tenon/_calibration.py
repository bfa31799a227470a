"""What `calibrate` found."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_OUTCOMES = {
    "exact": "with a plan that gives the bits of the probes",
    "unconfirmed": "with a plan that the probes cannot settle, at best assumed",
    "racing": "whose results differ from run to run on the GPU",
    "none": "that no plan fits",
}
MOST_LISTED = 20


class CalibratedCall(NamedTuple):
    """One distinct call of cuBLAS or cuDNN."""

    call: str
    """The ATen op, with its tensors' dtypes and shapes."""
    kind: str
    dims: tuple[int, ...]
    plan: str
    kernel: str
    fit: str
    """One of exact, unconfirmed, racing and none."""


@dataclass(frozen=True, repr=False)
class Calibration:
    path: Path
    gpu: dict[str, str]
    """The file's description of the GPU and of the library versions."""
    calls: list[CalibratedCall]

    @property
    def unfit(self) -> list[CalibratedCall]:
        """The calls whose bits the simulator cannot give."""
        return [call for call in self.calls if call.fit in ("racing", "none")]

    def __repr__(self) -> str:
        lines = [f"{self.path}: {len(self.calls)} distinct library calls on {self.gpu['model']}"]
        counts = Counter(call.fit for call in self.calls)
        for fit, outcome in _OUTCOMES.items():
            lines += [f"{counts[fit]:6} {outcome}"] * (counts[fit] > 0)
            listed = [call for call in self.calls if call.fit == fit != "exact"]
            lines += [f"         {call.call}: {call.kernel}" for call in listed[:MOST_LISTED]]
            lines += [f"         and {len(listed) - MOST_LISTED} more"] * (
                len(listed) > MOST_LISTED
            )
        return "\n".join(lines)
