from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from tenon._case import Case
from tenon._core import Error
from tenon._doubt import Doubt
from tenon._explanation import Explanation
from tenon._files import PathLike
from tenon._gap import Gap
from tenon._side import Observed, Side


class UnrepeatableError(Error):
    """Run again, the model did not make the same call."""


class Evidence(NamedTuple):
    """A call with the inputs that b gave it, and what each side makes of them."""

    case: Case
    a: Side | Observed | None
    b: Side | Observed


@dataclass(frozen=True)
class NonFinite:
    """How many elements of some tensors are not finite."""

    nans: int = 0
    infinities: int = 0

    def __bool__(self) -> bool:
        return bool(self.nans or self.infinities)


@dataclass(frozen=True)
class Step:
    """One call of a model that rounds. Its gaps are None where they could not be measured."""

    index: int
    module: str
    op: str
    inputs: str
    backward: bool
    work: int
    """Its floating-point operations, roughly."""
    covered: bool
    """Whether Tenon has the op."""
    fidelity: str
    """b's label, "observed" for PyTorch itself, or "none"."""
    added: Gap | None
    """Between the sides, given identical inputs."""
    inherited: Gap | None
    """What the gap in its inputs alone leads to."""
    total: Gap | None
    """Between the sides, each with its own inputs."""
    non_finite: NonFinite
    """In b's results."""
    doubt: Doubt | None
    """Why `added` may not be what the real devices give."""
    _fetch: Callable[["Step"], Evidence] = field(repr=False, compare=False)

    @property
    def place(self) -> str:
        return (self.module or "(top)") + " (backward)" * self.backward

    @property
    def is_modelled(self) -> bool:
        return self.doubt is None or self.doubt.is_slight

    def case(self) -> Case:
        """Inputs are not kept, so for a live model this runs it again, as far as this call."""
        return self._evidence().case

    def save(self, path: PathLike) -> None:
        """Writes a case file, as for a bug report."""
        self.case().save(path)

    def explain(self) -> Explanation:
        case, a, b = self._evidence()
        return case.explain(a, b)

    def _evidence(self) -> Evidence:
        if not self.covered:
            raise Error(f"Tenon lacks {self.op} for these arguments, so there is no case of it")
        return self._fetch(self)
