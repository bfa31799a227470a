"""From one ATen call to a case, with what each side makes of it."""

from typing import Any

import torch

from tenon._case import Case
from tenon._core import Error, Tensor
from tenon._exchange import borrow
from tenon._gap import gap_between
from tenon._op import OPS
from tenon._side import Observed, Side
from tenon._step import Evidence
from tenon._torch.execution.flags import flags_among
from tenon._torch.execution.memory import faithful_copy
from tenon._torch.execution.runner import Runner, case_of
from tenon._torch.execution.translation import translate
from tenon._torch.explaining.measures import is_comparable
from tenon._torch.explaining.replay import replay, with_own_targets
from tenon._torch.interception.aten import AtenCall


def has_op(call: AtenCall) -> bool:
    """Only running it tells whether Tenon takes these arguments."""
    on_cpu = translate(call) and call.map(lambda tensor: faithful_copy(tensor, "cpu"))
    return bool(on_cpu and Runner(Side("cpu", {"profile": "native"})).run_in_tenon(on_cpu))


def case_under(call: AtenCall, b: Side | Observed) -> Case | None:
    """b's flags go into the case, so that a file of it tells them."""
    settings = b.settings if isinstance(b, Side) else {}
    return case_of(call, flags_among(settings))


def gather_evidence(call: AtenCall, a: Side | Observed, b: Side | Observed) -> Evidence:
    case = case_under(call, b)
    if case is None:
        raise Error(f"Tenon lacks {call.name} for these arguments")
    return Evidence(case, _settle(call, case, a), _settle(call, case, b))


def observe(name: str, results: list[Any], case: Case) -> Observed:
    """ATen's results as the case's, and no more of them."""
    kept = enumerate(results[: OPS[case.op].result_count])
    tensors: dict[str, Tensor] = {}
    for index, result in kept:
        if is_comparable(result):
            tensors[str(index)] = borrow(result.cpu())
    return Observed(name, tensors)


def _settle(call: AtenCall, case: Case, side: Side | Observed) -> Side | Observed:
    """PyTorch's own result. Where the CPU's imitation has those bits, it also brings their plan."""
    if isinstance(side, Observed) or not side.is_pytorch:
        return side
    runner = Runner(side)
    with torch.no_grad():
        results = replay(runner, with_own_targets(call)).results
    if results is None:
        return runner.imitation()
    observed = observe(runner.describe(), results, case)
    if side.on_gpu:
        return observed
    ours = case.run(runner.imitation())
    gap = gap_between((ours[name], theirs) for name, theirs in observed.results.items())
    return observed if gap.differing else Observed(str(runner.imitation()), observed.results)
