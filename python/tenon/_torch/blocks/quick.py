"""The quick route of `portable` and `invariant`, which a model takes a thousand times a token."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tenon._core import QuickRoute
from tenon._side import Side
from tenon._torch.execution.recipes import MOST_SIGNATURES, Way, way_for
from tenon._torch.execution.runner import Runner


class Quick(QuickRoute):
    """Joins the way of each signature, which all blocks share, to one block's contexts."""

    def __init__(self, side: Side, runner_on: Callable[[str], Runner]) -> None:
        self._side, self._runner_on = side, runner_on

    def _learn(
        self, key: bytes, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if len(self._ways) >= MOST_SIGNATURES:
            self._ways.clear()
        return self._ways.setdefault(key, self._joined(function, way_for(function, args, kwargs)))

    def _joined(self, function: Any, way: Way) -> Any:
        if way.is_pytorchs:
            return function._op
        on_cpu = way.device == "cpu"
        if way.recipe is None or (self._side.is_simulated and not on_cpu):
            return None
        contexts = self._runner_on(self._side.device if on_cpu else way.device).contexts
        context = partial(contexts.reproducible, way.obeys_tf32)
        return way.recipe, context if way.obeys_tf32 else context(), way.is_composite, way.rounds
