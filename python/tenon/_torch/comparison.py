"""One run of a model on side b, in which side a repeats every call twice: on b's inputs, and on
the inputs that a would have had."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from tenon._gap import Gap, gap_between
from tenon._progress import advance
from tenon._side import Side
from tenon._step import Evidence, Step
from tenon._torch.aten import AtenCall, is_plain
from tenon._torch.memory import faithful_copy
from tenon._torch.paths import ModulePaths
from tenon._torch.runner import Outcome, Runner, as_list, run_in_tenon
from tenon._torch.shadows import Shadows
from tenon._torch.translation import translate
from tenon._torch.work import work_of

READABLE = {torch.float64, torch.float32, torch.float16, torch.bfloat16}
READABLE |= {torch.int64, torch.int32, torch.int8, torch.uint8, torch.bool}


def is_comparable(value: Any) -> bool:
    return torch.is_tensor(value) and is_plain(value) and value.dtype in READABLE


def gap_of(a: list[Any] | None, b: list[Any] | None) -> Gap | None:
    """Of the results that both sides have. Devices differ in the statistics that they save."""
    if a is None or b is None:
        return None
    pairs = [(x, y) for x, y in zip(a, b, strict=False) if is_comparable(x) and is_comparable(y)]
    return gap_between((x, y) for x, y in pairs if x.shape == y.shape and x.dtype == y.dtype)


def describe_inputs(call: AtenCall) -> str:
    large = sorted(call.tensors[:3], key=lambda tensor: -min(tensor.dim(), 2))[:2]
    shown = [tensor for tensor in large if tensor is large[0] or tensor.dim() > 1]
    shapes = (list(t.shape) if not t.is_nested else "[nested]" for t in shown)
    return f"{str(large[0].dtype).removeprefix('torch.')}{', '.join(map(str, shapes))}"


class Chain:
    """Keeps side a's own values beside b's."""

    def __init__(self, a: Runner, b: Runner) -> None:
        self.a, self.b = a, b
        self.shadows = Shadows(a.device)

    def __call__(self, call: AtenCall) -> Any:
        advance(call.name)
        return self.run_both(call)[1].results

    def differs(self, call: AtenCall) -> bool:
        return any(is_plain(tensor) and self.shadows.has(tensor) for tensor in call.tensors)

    def run_both(self, call: AtenCall) -> tuple[list[Any] | None, Outcome]:
        readable = all(map(is_plain, call.tensors)) and call.function.namespace == "aten"
        if call.is_bookkeeping or not readable or not (call.rounds or self.differs(call)):
            return None, self.b.run(call)
        written = {id(tensor) for tensor in call.written}
        shadow_call = call.map(
            lambda t: self.shadows.for_writing(t) if id(t) in written else self.shadows.of(t)
        )
        own = None if call.is_random else self.a.replay(shadow_call)
        outcome = self.b.run(call)
        results = as_list(outcome.results)
        if call.name == "native_dropout" and call.args[2]:  # a takes b's mask
            dropped = shadow_call.args[0] * results[1].to(shadow_call.args[0].device)
            own = [dropped * (1 / (1 - call.args[1]) if call.args[1] < 1 else 0)]
        for result, values in zip(results, own or [], strict=False):
            if is_comparable(result) and is_comparable(values) and id(result) not in written:
                self.shadows.assign(result, values)
        for tensor in call.written if own is None else ():
            self.shadows.assign(tensor, tensor)
        return own, outcome


@dataclass
class Comparison:
    """Measures every call that rounds."""

    chain: Chain
    paths: ModulePaths
    fetch: Callable[[Step], Evidence]
    keep: Callable[[int, AtenCall], Callable[[Any], None]] | None = None
    """Sees each call that Tenon has before it runs, and returns what is to see its results."""

    def __post_init__(self) -> None:
        self.steps: list[Step] = []
        self.unrounded: Counter[str] = Counter()

    def __call__(self, call: AtenCall) -> Any:
        if not call.rounds:
            self.unrounded[call.name] += call.has_floats and not call.is_bookkeeping
            return self.chain(call)
        module, backward = self.paths.current()
        advance(f"call {len(self.steps)}, {call.name} in {module or 'the model'}")
        is_shadowed = self.chain.differs(call) and all(map(is_plain, call.tensors))
        local = self.chain.a.replay(with_own_targets(call)) if is_shadowed else None
        is_known = self.chain.b.side.is_pytorch and self._has_op(call)
        after = self.keep(len(self.steps), call) if self.keep else None
        own, outcome = self.chain.run_both(call)
        covered = is_known if self.chain.b.side.is_pytorch else outcome.fidelity is not None
        if after and covered:
            after(outcome.results)
        theirs, local = as_list(outcome.results), local if is_shadowed else own
        self.steps.append(
            Step(
                index=len(self.steps),
                module=module,
                op=call.label,
                inputs=describe_inputs(call),
                backward=backward,
                work=work_of(call, theirs),
                covered=covered,
                fidelity=outcome.fidelity or "none",
                added=gap_of(local, theirs) if outcome.fidelity else None,
                inherited=gap_of(own, local),
                total=gap_of(own, theirs),
                _fetch=self.fetch,
            )
        )
        return outcome.results

    def _has_op(self, call: AtenCall) -> bool:
        """Only running it tells whether Tenon takes these arguments."""
        on_cpu = translate(call) and call.map(lambda tensor: faithful_copy(tensor, "cpu"))
        return bool(on_cpu and run_in_tenon(on_cpu, Side("cpu", {"profile": "native"})))


def with_own_targets(call: AtenCall) -> AtenCall:
    written = {id(tensor) for tensor in call.written}
    return call.map(lambda tensor: faithful_copy(tensor) if id(tensor) in written else tensor)
