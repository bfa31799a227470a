"""Calls that make integers of floats, as `argmax`, `topk` and `>` do, and why two runs' differ."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from tenon._torch.comparing.alignment import key_of
from tenon._torch.comparing.rows import SAME, Sketch, map_rows, rows_of
from tenon._torch.comparing.trace import Call, Trace

_SELECTING = re.compile(r"(arg|cum)?(max|min)|topk|sort|kthvalue|(nan)?median|mode|.*max_pool.*")


class _Selection(NamedTuple):
    rows: Any
    picks: Any
    """For each row, indices into it."""


def own_choices(calls: list[Call], other: Trace) -> Iterator[Call]:
    """Those whose integers the other run does not get from the same op in the same module."""
    for call in filter(_chooses, calls):
        twins = (twin for twin in other.calls if key_of(twin) == key_of(call))
        if not any(_choose_alike(call, twin) for twin in twins):
            yield call


def breaks_a_tie(call: Call, other: Trace) -> bool:
    """Whether the other run selects the same values from the same rows, but at other indices."""
    ours = _selection_of(call)
    rivals = (x for x in other.calls if x.step.module == call.step.module and _chooses(x))
    selections = filter(None, map(_selection_of, rivals))
    return ours is not None and any(_differ_in_a_tie(ours, theirs) for theirs in selections)


def _differ_in_a_tie(a: _Selection, b: _Selection) -> bool:
    few, many = sorted((a, b), key=lambda selection: len(selection.rows))
    if few.rows.shape[1] != many.rows.shape[1]:
        return False
    partners, near = map_rows(Sketch.of(few.rows), Sketch.of(many.rows), SAME)
    count = min(few.picks.shape[1], many.picks.shape[1])
    picks = few.picks[near, :count], many.picks[partners[near], :count]
    values = (few.rows[near].gather(1, x).sort().values for x in picks)
    return torch.equal(*values) and not torch.equal(*picks)


def _selection_of(call: Call) -> _Selection | None:
    op, rows, picks = call.step.op, call.operands[0].tensor.cpu(), call.outputs[-1].tensor.cpu()
    if not _SELECTING.fullmatch(op) or picks.dtype != torch.int64 or not picks.numel():
        return None
    dim = call.arguments.get("dim", None if op.startswith("arg") else -1)
    if "pool" in op:  # its indices count along a whole image
        start = -3 if "3d" in op else -2
        rows, picks, dim = rows.flatten(start), picks.flatten(start), -1
    elif dim is None or not rows.dim():
        rows, picks, dim = rows.flatten(), picks.flatten(), -1
    if picks.dim() < rows.dim():
        picks = picks.unsqueeze(dim)
    return _Selection(rows_of(rows.movedim(dim, -1)).double(), rows_of(picks.movedim(dim, -1)))


def _chooses(call: Call) -> bool:
    return any(x.is_float for x in call.operands) and any(
        x.is_read and not x.is_float for x in call.outputs
    )


def _choose_alike(call: Call, twin: Call) -> bool:
    pairs = zip(call.outputs, twin.outputs, strict=False)
    return all(torch.equal(x.tensor.cpu(), y.tensor.cpu()) for x, y in pairs if not x.is_float)
