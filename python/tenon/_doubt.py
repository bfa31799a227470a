"""Why a report cannot vouch for a call."""

from enum import Enum


class Doubt(str, Enum):
    LACKING = "lacking"
    """Tenon lacks the op, so PyTorch on the CPU stood in for one of Tenon's devices."""
    APPROXIMATE = "approximate"
    RECURRENT = "recurrent"
    """It is part of a recurrent layer, for which a GPU has kernels of its own."""
    COMPILED = "compiled"
    """It ran eagerly, where torch.compile would have generated a kernel."""
    UNCOMPARED = "uncompared"
    """Side a could not repeat it, or its results cannot be read."""
    DAMAGED = "damaged"
    """Its files in a recording are missing, or are not those that were written."""
    UNEXPLAINED = "unexplained"
    """PyTorch's result fits no arithmetic that Tenon knows."""
    ASSUMED = "assumed"
    RANDOM = "random"

    @property
    def is_slight(self) -> bool:
        """Such a doubt leaves the size of a gap known, but rules out `identical`."""
        return self in (Doubt.ASSUMED, Doubt.RANDOM)


def doubt_from(*labels: str | None, is_checked: bool = False) -> Doubt | None:
    """From each side's fidelity, which is None where Tenon lacks the op.

    An assumed plan needs no doubt if it `is_checked`: compared with the very GPU that it models.
    """
    if None in labels:
        return Doubt.LACKING
    if "approximate" in labels:
        return Doubt.APPROXIMATE
    return Doubt.ASSUMED if "assumed" in labels and not is_checked else None
