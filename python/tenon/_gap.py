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
    return Gap(*_core.compare((borrow(a).on("cpu"), borrow(b).on("cpu")) for a, b in pairs))
