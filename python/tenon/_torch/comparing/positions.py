"""Following positions, from the call that turns them into floats to the one that uses them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch

from tenon._torch.comparing.alignment import Key, key_of
from tenon._torch.comparing.culprits import twin_arguments
from tenon._torch.comparing.results import agree
from tenon._torch.comparing.rows import SAME
from tenon._torch.comparing.study import Study
from tenon._torch.comparing.trace import Call, Operand
from tenon._torch.comparing.truth import Replay

Lookup = tuple[Call, Operand]
"""A call that makes floats of integers, by a cast or from a table, and those integers."""


class Positions:
    """Integers are taken for positions if they count up, in either run."""

    def __init__(self, study: Study) -> None:
        self._study = study
        lookups: dict[Key, tuple[list[Lookup], list[Lookup]]] = defaultdict(lambda: ([], []))
        for side, trace in enumerate(study.traces):
            for lookup in _lookups(trace.calls):
                lookups[key_of(lookup[0])][side].append(lookup)
        self._lookups = {
            key: sides
            for key, sides in lookups.items()
            if any(_counts_up(x.tensor) for side in sides for _, x in side)
        }
        self._origins = {call: call for x in self._lookups.values() for call, _ in (*x[0], *x[1])}
        """For each call that computes from positions and tables alone, their lookup."""
        constants: set[Call] = set()  # such as a rotary embedding's frequencies
        for call in (call for trace in study.traces for call in trace.calls):
            floats = [x.call for x in call.sources if x.is_float and x.call not in constants]
            origins = [self._origins.get(source) for source in floats]
            if origins and origins[0] and all(origins):
                self._origins[call] = origins[0]
            elif not floats and call not in self._origins and all(map(_is_vector, call.operands)):
                constants.add(call)

    def origin_of(self, call: Call) -> Call | None:
        return self._origins.get(call)

    def behind(self, call: Call) -> Call | None:
        """The lookup of the positions that this call computes from, alone or with other values."""
        origins = map(self._origins.get, (call, *(source.call for source in call.sources)))
        return next(filter(None, origins), None)

    def describe(self, lookup: Call) -> str:
        a, b = (_spans(_values(side)) for side in self._lookups[key_of(lookup)])
        if a == b:
            return f"the same positions, {a}, but for other tokens"
        return f"other positions: run a has {a}, and run b has {b}"

    def shifted(self) -> Iterator[tuple[Call, str]]:
        """Rotary embeddings see only the distances between positions, so a common shift leaves no
        trace in the true results. It is a mistake all the same, unless padding accounts for it:
        then one run has all of the other's positions."""
        for sides in self._lookups.values():
            a, b = map(_values, sides)
            if a - b and b - a and any(self._matter(sides[x], a & b, x) for x in (1, 0)):
                lookup = sides[self._study.alignment.lead][0][0]
                yield lookup, self.describe(lookup)
        alignment = self._study.alignment
        for link in alignment.links:
            if (
                link.is_of_one_op
                and not link.near.any()
                and not any(map(alignment.agrees, link.ends))
            ):
                for name, x, y in twin_arguments(*link.calls):
                    if link.calls[0].sources and _are_other_slices(x, y):
                        yield link.calls[0], f"another slice of one table as `{name}`"

    def _matter(self, lookups: list[Lookup], shared: set[int], side: int) -> bool:
        """Whether the results change when the positions that only this run has do."""
        if not shared:
            return True
        replay, kept = self._study.replays[side], torch.tensor(sorted(shared), device="cpu")
        others = {
            x: x.tensor.cpu().where(torch.isin(x.tensor.cpu(), kept), min(shared))
            for _, x in lookups
        }
        results = Replay(replay.trace, {**replay.replaced, **others}).run()
        return not agree(replay.results, results, SAME)


def _lookups(calls: list[Call]) -> Iterator[Lookup]:
    for call in calls:
        integers = [x for x in call.operands if x.tensor.dtype in (torch.int64, torch.int32)]
        has_only_tables = all(x.is_given for x in call.operands if x.is_float)
        if len(integers) == 1 and has_only_tables and any(x.is_float for x in call.outputs):
            yield call, integers[0]


def _is_vector(operand: Operand) -> bool:
    """One that is broadcast over a batch counts too."""
    spans = zip(operand.tensor.shape, operand.tensor.stride(), strict=True)
    return not operand.is_given or sum(size > 1 and stride > 0 for size, stride in spans) <= 1


def _counts_up(integers: Any) -> bool:
    steps = integers.flatten().diff()
    return bool(len(steps) and (steps == 1).sum() * 2 > len(steps) and integers.max() > 1)


def _values(lookups: list[Lookup]) -> set[int]:
    return {value for _, x in lookups for value in x.tensor.unique().tolist()}


def _spans(values: set[int], most: int = 4) -> str:
    starts = sorted(x for x in values if x - 1 not in values)
    ends = sorted(x for x in values if x + 1 not in values)
    spans = [f"{x} to {y}" if x < y else str(x) for x, y in zip(starts, ends, strict=True)]
    return ", ".join(spans[:most] + ["..."] * (len(spans) > most)) or "none"


def _are_other_slices(x: Any, y: Any) -> bool:
    if not all(isinstance(z, Operand) and z.is_given and not z.is_weight for z in (x, y)):
        return False
    a, b = x.tensor, y.tensor
    is_one_table = a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()
    return bool(is_one_table and a.shape == b.shape and a.storage_offset() != b.storage_offset())
