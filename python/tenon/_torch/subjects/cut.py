"""Running a generation along tokens that were chosen before, as far as one step's logits."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map

from tenon._torch.interception.aten import AtenCall, Handler, is_plain
from tenon._torch.subjects.stopping import Stop

aten = torch.ops.aten
_CHOOSING = frozenset({"argmax", "max", "multinomial", "topk", "sort", "softmax", "_softmax"})


class Address(NamedTuple):
    """Names a call that may help to choose a token, alike on every side and in every dtype."""

    op: str
    width: int
    earlier: int
    """How many calls of this op and width came before it."""


class Addresses:
    """Gives out the addresses of one run."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, int]] = Counter()

    def of(self, call: AtenCall) -> Address | None:
        if call.name not in _CHOOSING or not _runs_along_rows(call):
            return None
        kind = call.name.lstrip("_"), call.args[0].shape[-1]
        self._counts[kind] += 1
        return Address(*kind, self._counts[kind] - 1)


def _runs_along_rows(call: AtenCall) -> bool:
    scores = call.args[0]
    if not (is_plain(scores) and scores.is_floating_point() and 1 <= scores.dim() <= 3):
        return False
    dim = call.named.get("dim", None if call.name in ("argmax", "max") else -1)
    if dim is None:
        return call.name == "argmax" and 0 < scores.numel() == scores.shape[-1]
    return dim in (-1, scores.dim() - 1) and scores.numel() > 0


@dataclass(frozen=True)
class Cut:
    script: Mapping[Address, Any]
    """The results to give the calls that chose the earlier tokens."""
    end: Address
    """The call that takes the step's logits."""
    row: int
    vocabulary: int
    """Its size. A beam search lays the logits of several rows side by side."""
    tokens: Any = None
    """Those whose logits are wanted, if not all."""

    def around(self, handle: Handler, deliver: Callable[[Any], None]) -> Handler:
        addresses = Addresses()

        def scripted(call: AtenCall) -> Any:
            address = addresses.of(call)
            if address == self.end:
                deliver(self._logits_in(call.args[0], handle))
                raise Stop
            results = handle(call)
            if address is None or address not in self.script:
                return results
            return tree_map(
                lambda own, told: told.to(own, copy=True), results, self.script[address]
            )

        return scripted

    def _logits_in(self, scores: Any, handle: Handler) -> Any:
        """Of shape [1, tokens]. The handler sees these calls, as it follows where values go."""

        def run(op: Any, *args: Any) -> Any:
            return handle(AtenCall(op, args, {}))

        if scores.dim() == 3:
            scores = run(aten.select.int, scores, 1, -1)
        elif scores.dim() == 1:
            scores = run(aten.unsqueeze.default, scores, 0)
        row, start = divmod(self.row * self.vocabulary, scores.shape[1])
        scores = run(aten.slice.Tensor, scores, 0, row, row + 1)
        scores = run(aten.slice.Tensor, scores, 1, start, start + self.vocabulary)
        if self.tokens is None:
            return run(aten.clone.default, scores)
        return run(aten.index_select.default, scores, 1, self.tokens.to(scores.device))
