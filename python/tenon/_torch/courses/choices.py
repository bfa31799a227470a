"""Finding the tokens that a run chooses, from its ATen calls alone.

A token is chosen by `argmax`, `max`, `topk` or `multinomial`, along rows as long as an embedding
table, and is then looked up in that table. So any library's loop counts, and a router among
experts does not.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._pytree import tree_map

from tenon._torch.execution.runner import as_list
from tenon._torch.interception.aten import AtenCall, Handler
from tenon._torch.subjects.cut import Address, Addresses

_LAYERS = frozenset({"mm", "addmm", "bmm", "convolution"})
_PADDING = 0.1
"""By this share of its rows, a table may be longer or shorter than the logits."""


@dataclass(frozen=True)
class Choice:
    source: Address
    """The call that was given the logits."""
    scores: Any
    """Those logits, as it took them."""
    picks: Any
    """For each row of the scores, indices into it: one, or a beam search's candidates."""
    script: dict[Address, Any]
    """The results of the calls that made the choice."""
    layers: int
    """How many matmuls and convolutions the run had made by then."""
    draws: bytes | None = None
    """The generator's state, if the choice is random."""

    def beams_for(self, table_rows: int) -> int:
        """How many vocabularies of that size lie side by side in a row. 0 if it is not made so."""
        beams = round(self.source.width / table_rows) if self.picks.shape[1] > 1 else 1
        fits = beams and abs(self.source.width / beams - table_rows) <= _PADDING * table_rows
        return beams if fits and self.source.width % beams == 0 else 0


def last_position(tensor: Any) -> Any:
    """Of shape [rows, n], from [n], [rows, n] or [rows, positions, n]."""
    return tensor[:, -1] if tensor.dim() == 3 else torch.atleast_2d(tensor)


class Choices:
    """The latest choice of each width, any of which may turn out to be of a token."""

    def __init__(self) -> None:
        self.layers = 0
        self._addresses = Addresses()
        self._pending: dict[int, Choice] = {}
        self._softmax: tuple[int, Address, Any] | None = None  # its result's memory, and its input
        self._ordering: Choice | None = None

    def take(self, table_rows: int) -> Choice | None:
        """The latest that chose among so many tokens. All are then forgotten."""
        pending = list(self._pending.values())
        for place, choice in reversed(list(enumerate(pending))):
            if choice.beams_for(table_rows):
                self._pending, self._softmax, self._ordering = {}, None, None
                # A beam search goes on to choose among its candidates.
                script = {k: v for later in pending[place:] for k, v in later.script.items()}
                return replace(choice, script=script)
        return None

    def run(self, call: AtenCall, handle: Handler) -> Any:
        self.layers += call.name in _LAYERS
        address = self._addresses.of(call)
        if address is None:
            return handle(call)
        draws = _state_of_generator(call) if address.op == "multinomial" else None
        results = handle(call)
        scores = call.args[0].detach()
        if address.op == "softmax":
            self._softmax = results.data_ptr(), address, scores
            return results
        source = address
        if self._softmax and self._softmax[1].width == address.width:
            is_its_result = self._softmax[0] == scores.data_ptr()
            is_its_result &= self._softmax[2].shape == scores.shape
            source, scores = self._softmax[1:] if is_its_result else (source, scores)
        kept = tree_map(lambda result: result.detach().clone(), results)
        picks = last_position(as_list(kept)[-1].reshape(*call.args[0].shape[:-1], -1))
        choice = Choice(source, scores, picks, {address: kept}, self.layers, draws)
        if address.op in ("sort", "topk"):
            is_descending = call.named.get(
                "descending", call.named.get("largest", call.name == "topk")
            )
            self._ordering = choice if is_descending else None
        elif self._ordering and _is_ordered(last_position(call.args[0]), self._ordering.picks):
            ordering = self._ordering  # as in top-k and top-p sampling, the picks are places in it
            picks, script = ordering.picks.gather(1, picks), ordering.script | choice.script
            choice = replace(ordering, picks=picks, script=script, draws=draws)
        if address.op != "sort":
            self._pending.pop(choice.source.width, None)
            self._pending[choice.source.width] = choice
        return results


def _is_ordered(scores: Any, order: Any) -> bool:
    return bool(scores.shape == order.shape and (scores[:, 1:] <= scores[:, :-1]).all())


def _state_of_generator(call: AtenCall) -> bytes:
    generator, device = call.named.get("generator"), call.device
    if generator is None:
        is_gpu = device.type == "cuda"
        generator = (
            torch.cuda.default_generators[device.index] if is_gpu else torch.default_generator
        )
    return bytes(generator.get_state().tolist())
