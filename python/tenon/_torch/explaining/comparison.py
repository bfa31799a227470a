"""One run of a model on side b, in which side a repeats every call twice: on b's inputs, and on
the inputs that a would have had."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from tenon._doubt import Doubt, doubt_from
from tenon._progress import advance
from tenon._step import Evidence, Step
from tenon._torch.execution.runner import Outcome, Runner
from tenon._torch.execution.translation import translate
from tenon._torch.explaining.evidence import has_op
from tenon._torch.explaining.measures import count_non_finite, gap_of
from tenon._torch.explaining.paths import ModulePaths
from tenon._torch.explaining.replay import Replay, replay, results_of, with_own_targets
from tenon._torch.explaining.shadows import Shadows
from tenon._torch.explaining.work import work_of
from tenon._torch.interception.aten import AtenCall, is_plain
from tenon._torch.interception.unseen import enclosing_recurrent, is_inside_compiled_code


def describe_inputs(call: AtenCall) -> str:
    large = sorted(call.tensors[:3], key=lambda tensor: -min(tensor.dim(), 2))[:2]
    if not large:  # a factory, such as linspace
        return str(call.kwargs.get("dtype") or torch.get_default_dtype()).removeprefix("torch.")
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

    def run_both(self, call: AtenCall) -> tuple[Replay, Outcome]:
        readable = all(map(is_plain, call.tensors)) and call.function.namespace == "aten"
        if call.is_bookkeeping or not readable or not (call.rounds or self.differs(call)):
            return Replay(None, None), self.b.run(call)
        written = {id(tensor) for tensor in call.written}
        shadow_call = call.map(
            lambda t: self.shadows.for_writing(t) if id(t) in written else self.shadows.of(t)
        )
        own, fidelity = Replay(None, None) if call.is_random else replay(self.a, shadow_call)
        outcome = self.b.run(call)
        results = results_of(call, outcome.results)
        if call.name == "native_dropout" and call.args[2]:  # a takes b's mask
            dropped = shadow_call.args[0] * results[1].to(shadow_call.args[0].device)
            own = [dropped * (1 / (1 - call.args[1]) if call.args[1] < 1 else 0)]
        for result, values in zip(results, own or [], strict=False):
            is_memory = all(torch.is_tensor(x) and is_plain(x) for x in (result, values))
            if is_memory and id(result) not in written:
                self.shadows.assign(result, values)
        for tensor in call.written if own is None else ():
            self.shadows.assign(tensor, tensor)
        return Replay(own, fidelity), outcome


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
        self._count = 0  # of the calls that round
        self._covered: dict[tuple[Any, str], bool] = {}
        self.unrounded: Counter[str] = Counter()
        self.random: Counter[str] = Counter()

    def pass_over(self, call: AtenCall) -> Any:
        """Keeps side a's values, but measures nothing."""
        self._count += call.rounds
        return self.chain(call)

    def __call__(self, call: AtenCall) -> Any:
        if call.is_random:
            self.random[call.label] += 1
        elif not call.rounds:
            self.unrounded[call.name] += call.has_floats and not call.is_bookkeeping
        return self._measure(call) if call.rounds else self.chain(call)

    def _measure(self, call: AtenCall) -> Any:
        chain, index = self.chain, self._count
        self._count += 1
        module, backward = self.paths.current()
        advance(f"call {index}, {call.name} in {module or 'the model'}")
        inputs = describe_inputs(call)
        is_shadowed = chain.differs(call) and all(map(is_plain, call.tensors))
        local = None
        if is_shadowed and not call.is_random:
            local = replay(chain.a, with_own_targets(call)).results
        has_case = self._has_op(call) if chain.b.side.is_pytorch else translate(call) is not None
        after = self.keep(index, call) if self.keep else None
        (own, label_of_a), outcome = chain.run_both(call)
        covered = has_case and outcome.fidelity is not None
        if after and covered:
            after(outcome.results)
        theirs, local = results_of(call, outcome.results), local if is_shadowed else own
        is_padded = call.name.endswith("efficient_attention")  # its log-sum-exp, with inf
        added = gap_of(local, theirs)
        doubt = self._doubt(label_of_a if own else "none", outcome.fidelity, added is not None)
        self.steps.append(
            Step(
                index=index,
                module=module,
                op=call.label,
                inputs=inputs,
                backward=backward,
                work=work_of(call, theirs),
                covered=covered,
                fidelity=outcome.fidelity or "none",
                added=None if doubt == Doubt.LACKING else added,
                inherited=gap_of(own, local),
                total=gap_of(own, theirs),
                non_finite=count_non_finite(theirs[:1] if is_padded else theirs),
                doubt=doubt,
                _fetch=self.fetch,
            )
        )
        return outcome.results

    def _has_op(self, call: AtenCall) -> bool:
        """Asking means running the call, and a model's layers repeat theirs."""
        form = call.map(lambda x: is_plain(x) and (x.dtype, x.shape, x.stride()))
        key = call.function, repr((form.args, form.kwargs))
        if key not in self._covered:
            self._covered[key] = has_op(call)
        return self._covered[key]

    def _doubt(self, a: str | None, b: str | None, was_compared: bool) -> Doubt | None:
        """The gravest, given each side's fidelity."""
        has_gpu = any(r.side.is_pytorch and r.side.on_gpu for r in (self.chain.a, self.chain.b))
        doubt = doubt_from(a, b, is_checked=has_gpu)
        if doubt and not doubt.is_slight:
            return doubt
        if not was_compared:
            return Doubt.UNCOMPARED
        if enclosing_recurrent.get() and not self.chain.b.side.is_reproducible:
            return Doubt.RECURRENT
        return Doubt.COMPILED if is_inside_compiled_code() else doubt
