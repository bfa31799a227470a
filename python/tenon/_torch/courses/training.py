"""The steps of a training run, and the gap that each leaves in the weights."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from tenon._course import Drift
from tenon._gap import gap_between
from tenon._torch.interception.aten import AtenCall, Handler, is_plain
from tenon._torch.interception.routing import without_routes
from tenon._torch.subjects.following import is_followed

KEPT_BYTES = 256 << 20
_SKETCH_WIDTH = 1 << 15


class Updates(ExitStack):
    """A handler that passes every call on, and shows `see` the weights after each training step.

    A step is an optimizer's. In a loop that has none, it is the writes to tensors that need
    gradients, between one backward pass and the next.
    """

    def __init__(self, handle: Handler, see: Callable[[list[Any]], None]) -> None:
        super().__init__()
        self._handle, self._see = handle, see
        self._leaves: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()  # by storage
        self._weights: dict[int, Any] = {}  # the leaves that have been trained, by id
        self._depth = 0  # an optimizer may wrap another
        self._has_gradients = self._has_written = False

    def __enter__(self) -> "Updates":
        self.callback(register_optimizer_step_pre_hook(self._enter_step).remove)
        self.callback(register_optimizer_step_post_hook(self._leave_step).remove)
        return self

    def __call__(self, call: AtenCall) -> Any:
        if torch._C._current_autograd_node() is not None:
            self.finish()
            self._has_gradients = True
        elif not self._depth:
            for tensor in call.tensors:
                if (
                    tensor.requires_grad
                    and tensor.is_leaf
                    and not tensor._is_view()
                    and is_plain(tensor)
                ):
                    self._leaves[tensor.untyped_storage()] = tensor
            for tensor in filter(is_plain, call.written) if self._has_gradients else ():
                if (leaf := self._leaves.get(tensor.untyped_storage())) is not None:
                    self._weights[id(leaf)], self._has_written = leaf, True
        return self._handle(call)

    def finish(self) -> None:
        """Ends a hand-written step, if one is under way."""
        if self._has_written:
            self._end_step()

    def _enter_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if is_followed():
            self._depth, self._has_written = self._depth + 1, False

    def _leave_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if is_followed():
            self._depth -= 1
            weights = (weight for group in optimizer.param_groups for weight in group["params"])
            self._weights |= {id(weight): weight for weight in weights}
            if not self._depth:
                self._end_step()

    def _end_step(self) -> None:
        self._has_gradients = self._has_written = False
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), without_routes():
            plain = (
                w for w in self._weights.values() if type(w.data) is torch.Tensor and is_plain(w)
            )
            self._see([weight.detach() for weight in plain])


class History:
    """One run's weights after each step: copies while they fit in KEPT_BYTES, and then sketches."""

    def __init__(self) -> None:
        self.steps: list[Any] = []
        self.copies = 0
        self._elements = 0

    def __call__(self, weights: list[Any]) -> None:
        self._elements += sum(weight.numel() for weight in weights)
        if 8 * self._elements > KEPT_BYTES:
            self.steps.append(_sketch(weights))
            return
        self.copies += 1
        flat = [weight.to("cpu", torch.float64).flatten() for weight in weights]
        self.steps.append(torch.cat([torch.zeros(0, dtype=torch.float64, device="cpu"), *flat]))

    def drift_to(self, other: "History") -> Drift | None:
        """Over the steps that both have. None if they train weights of other sizes."""
        pairs = list(zip(self.steps, other.steps, strict=False))
        if len(pairs) < 2 or any(a.shape != b.shape for a, b in pairs):
            return None
        gaps = [gap_between([pair]).relative for pair in pairs]
        return Drift(gaps, self.copies if self.copies < len(pairs) else None)


def _sketch(weights: list[Any]) -> Any:
    """A count sketch: blocks of the weights, added up with random signs.

    It is linear and keeps norms, so it measures a difference however few elements that lies in.
    """
    signs = torch.Generator().manual_seed(0)
    total = torch.zeros(_SKETCH_WIDTH, dtype=torch.float64, device="cpu")
    for weight in weights:
        for block in weight.cpu().flatten().split(_SKETCH_WIDTH):
            sign, shift = torch.randint(_SKETCH_WIDTH, (2,), generator=signs, device="cpu").tolist()
            start = min(shift, _SKETCH_WIDTH - len(block))
            total[start : start + len(block)].add_(block, alpha=1 if sign % 2 else -1)
    return total
