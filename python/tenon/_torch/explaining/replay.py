"""Side a's answer to a call that the model made on side b."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch

from tenon._torch.execution.flags import pytorch_set_to
from tenon._torch.execution.memory import faithful_copy, placed_on
from tenon._torch.execution.runner import Runner, as_list
from tenon._torch.execution.translation import translate
from tenon._torch.interception.aten import AtenCall


class Replay(NamedTuple):
    results: list[Any] | None
    """None if the side cannot run the call."""
    fidelity: str | None
    """None where Tenon lacks the op, so that PyTorch stood in."""


def replay(runner: Runner, call: AtenCall) -> Replay:
    placed = call.map(lambda tensor: placed_on(tensor, runner.device))
    if "device" in call.kwargs:
        placed = replace(placed, kwargs={**placed.kwargs, "device": runner.device})
    if runner.side.is_pytorch:
        results, fidelity = _attention_on(runner, placed) or runner.replay(placed), "observed"
    elif call.rounds and (outcome := runner.run_in_tenon(placed)):
        return Replay(results_of(placed, outcome.results), outcome.fidelity)
    else:
        results, fidelity = runner.replay(placed), None
    return Replay(None if results is None else results_of(placed, results), fidelity)


def results_of(call: AtenCall, returned: Any) -> list[Any]:
    """An op that returns nothing, as a fused optimiser does, leaves them in its arguments."""
    return as_list(returned) if call.function._schema.returns else call.written


def with_own_targets(call: AtenCall) -> AtenCall:
    written = {id(tensor) for tensor in call.written}
    return call.map(lambda tensor: faithful_copy(tensor) if id(tensor) in written else tensor)


def _attention_on(runner: Runner, call: AtenCall) -> list[Any] | None:
    """Each kind of device has ops of its own for fused attention, so PyTorch must choose afresh."""
    if "attention" not in call.name or call.name.endswith("_cpu") != runner.side.on_gpu:
        return None
    translation = translate(call)
    if translation is None or translation.op != "scaled_dot_product_attention":
        return None
    settings = dict(runner.side.settings)
    if not runner.side.on_gpu and not torch.backends.cuda.math_sdp_enabled():
        settings.setdefault("attention", "flash+math")  # the CPU may lack those that are left
    with pytorch_set_to(settings), torch.no_grad():
        return [torch.nn.functional.scaled_dot_product_attention(**translation.arguments)]
