import math
from collections.abc import Iterable
from dataclasses import dataclass

from tenon import _core
from tenon._exchange import Array, borrow


@dataclass(frozen=True)
class Gap:
    """How far b's tensors lie from a's. Where one side alone is not finite, that is infinitely."""

    elements: int = 0
    differing: int = 0
    relative: float = 0.0
    """The norm of the differences, over the norm of a."""
    largest: float = 0.0
    """The largest difference, over a's largest value."""


def gap_between(pairs: Iterable[tuple[Array, Array]]) -> Gap:
    """Of all the tensors together, so that one that is nothing but noise does not rule it."""
    elements = differing = 0
    distance = norm = largest = peak = 0.0
    for a, b in ((borrow(a).on("cpu"), borrow(b).on("cpu")) for a, b in pairs):
        count = math.prod(a.shape)
        figures = _core.compare(a, b) if a.shape == b.shape else (count, math.inf, math.inf, 0, 0)
        elements += count
        differing += figures[0]
        distance, largest = math.hypot(distance, figures[1]), max(largest, figures[2])
        norm, peak = math.hypot(norm, figures[3]), max(peak, figures[4])
    # Beside nothing but zeros, a difference is the whole.
    return Gap(elements, differing, _share(distance, norm), _share(largest, peak))


def _share(part: float, whole: float) -> float:
    return part if part in (0, math.inf) else part / (whole or part)
