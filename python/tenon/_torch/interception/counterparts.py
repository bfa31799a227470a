"""Which Tenon op does each ATen op's arithmetic, and what the op table states about it."""

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tenon._op import OPS, Op


class Cast(enum.IntEnum):
    """tn_autocast_policy"""

    UNSTATED = 0
    NEVER = 1
    TO_16_BITS = 2
    TO_FLOAT32 = 3


class Rounding(enum.IntEnum):
    """tn_op_rounding"""

    UNSTATED = 0
    MOVES_VALUES = 1
    SELECTS_VALUES = 2
    SELECTS_INDEX = 3
    ROUNDS_ONCE = 4
    ROUNDS = 5


_GATED_NOISE = 8, 9, 10  # tn_noise_model's two gates, and a gate's slope


@dataclass(frozen=True)
class Counterpart:
    op: Op
    renames: dict[str, str]
    """From ATen's names for arguments to the op's. An empty name leaves the argument out."""
    cast_on_cpu: Cast
    cast_on_cuda: Cast
    rounding: Rounding
    is_exact_on_integers: bool
    is_gated: bool
    """Whether its rounding error depends on its input, and not only on its result."""


def counterparts_in(op: Op) -> Iterator[tuple[str, Counterpart]]:
    aten, on_cpu, on_cuda, rounding, on_integers, noise = op._facts()
    casts = Cast(on_cpu), Cast(on_cuda)
    for entry in filter(None, aten.split("|")):
        name, _, changes = entry.removesuffix(")").partition("(")
        pairs = (change.strip().partition("=") for change in changes.split(",") if change)
        renames = {old: new for old, _, new in pairs}
        is_gated = noise in _GATED_NOISE
        yield (
            name,
            Counterpart(op, renames, *casts, Rounding(rounding), bool(on_integers), is_gated),
        )


COUNTERPARTS = {name: found for op in OPS.values() for name, found in counterparts_in(op)}


def aten_ops(where: Callable[[Counterpart], bool]) -> frozenset[str]:
    return frozenset(name for name, counterpart in COUNTERPARTS.items() if where(counterpart))


def aten_ops_with(rounding: Rounding) -> frozenset[str]:
    return aten_ops(lambda counterpart: counterpart.rounding == rounding)
