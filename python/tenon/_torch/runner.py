"""Running an ATen call on a side."""

from dataclasses import dataclass
from typing import Any

import torch

from tenon._case import Case
from tenon._context import Kernel
from tenon._core import Error
from tenon._op import OPS, Kind
from tenon._side import Side
from tenon._torch.aten import AtenCall, is_plain
from tenon._torch.exactness import CHOOSE_ZEROS
from tenon._torch.flags import current_flags, pytorch_set_to
from tenon._torch.memory import faithful_copy, placed_on
from tenon._torch.translation import Arguments, Translation, translate

FIDELITIES = ("none", "approximate", "assumed", "verified")


@dataclass(frozen=True)
class Outcome:
    results: Any
    fidelity: str | None
    """None where Tenon lacks the op, so that PyTorch stood in."""


class Runner:
    def __init__(self, side: Side) -> None:
        self.side = side
        self.device = torch.device(side.device if side.on_gpu else "cpu")
        if side.on_gpu and not torch.cuda.is_available():
            raise Error(f"PyTorch has no GPU here for '{side.device}'; 'sim:h100' needs none")

    def describe(self) -> str:
        if not self.side.is_pytorch:
            return str(self.side)
        where = f"this CPU ({self.side.settings.get('threads', torch.get_num_threads())} threads)"
        name = torch.cuda.get_device_name(self.device) if self.side.on_gpu else where
        return f"PyTorch {torch.__version__} on {name}"

    def run(self, call: AtenCall) -> Outcome:
        """In the model's own run, whose tensors are on this side's device."""
        if self.side.is_pytorch:
            return Outcome(call.run(), "observed")
        outcome = run_in_tenon(call, self.side, is_complete=True) if self._takes(call) else None
        return outcome or Outcome(call.run(), None)

    def _takes(self, call: AtenCall) -> bool:
        chooses_zeros = self.side.is_portable and call.has_floats and call.name in CHOOSE_ZEROS
        return (call.rounds or chooses_zeros) and not self.side.is_pytorch

    def replay(self, call: AtenCall) -> list[Any] | None:
        """The results of another side's call, as far as this one can give them."""
        call = call.map(lambda tensor: placed_on(tensor, self.device))
        if "device" in call.kwargs:
            call = AtenCall(call.function, call.args, {**call.kwargs, "device": self.device})
        outcome = run_in_tenon(call, self.side) if self._takes(call) else None
        try:
            with pytorch_set_to(self.side.settings if self.side.is_pytorch else {}):
                return as_list(outcome.results if outcome else call.run())
        except RuntimeError:  # an op or a mixture of dtypes that only the other device has
            outcome = run_in_tenon(call, self.imitation())
            return as_list(outcome.results) if outcome else None

    def imitation(self) -> Side:
        if not self.side.is_pytorch:
            return self.side
        if self.side.on_gpu:
            return self.side.having(profile="torch")
        capability = torch.backends.cpu.get_cpu_capability().lower()
        isa = capability if capability in ("avx2", "avx512") else "scalar"
        mine = {"profile": "torch", "isa": isa, "threads": torch.get_num_threads()}
        return Side("cpu", {**mine, **self.side.settings})


def as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def flags_for(call: AtenCall) -> dict[str, bool]:
    return current_flags(call.tensors[0].dtype if call.tensors else None)


def case_of(call: AtenCall, settings: dict[str, Any]) -> Case | None:
    """With its own copies of the tensors."""
    if not all(map(is_plain, call.tensors)) or not (translation := translate(call)):
        return None
    arguments = {
        name: _each_tensor(value, lambda tensor: faithful_copy(tensor, "cpu"))
        for name, value in translation.arguments.items()
    }
    try:
        return Case(translation.op, arguments, {**flags_for(call), **settings})
    except (Error, TypeError):  # a dtype that Tenon lacks
        return None


def _each_tensor(value: Any, change: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_each_tensor(item, change) for item in value]
    return change(value) if torch.is_tensor(value) else value


def run_in_tenon(call: AtenCall, side: Side, is_complete: bool = False) -> Outcome | None:
    """None if Tenon cannot, and then nothing has changed."""
    translation = translate(call)
    if translation is None:
        return None
    kernels: list[Kernel] = []
    context = side.context(flags_for(call), kernels.append)

    def compute(op: str, arguments: Arguments) -> list[Any]:
        def aligned(name: str, value: Any) -> Any:
            is_read = OPS[op].kinds[name] != Kind.UPDATED_TENSOR and torch.is_tensor(value)
            return placed_on(value, value.device) if is_read else value

        return as_list(OPS[op](**{k: aligned(k, v) for k, v in arguments.items()}, context=context))

    try:
        results = translation.finish(compute(translation.op, translation.arguments), compute)
    except (Error, TypeError):
        return None
    if call.is_in_place:
        target = call.args[0]
        if target.shape != results[0].shape or not torch.can_cast(results[0].dtype, target.dtype):
            return None  # for PyTorch to refuse
        results = [target.copy_(results[0])]
    expected = len(call.function._schema.returns)
    if is_complete and len(results) < expected:
        ours, results = results, as_list(call.run())
        for own, theirs in zip(ours, results, strict=False):
            theirs.copy_(own)
    fidelity = _weakest(kernels, translation, context.settings["cudnn"] == "true", side)
    return Outcome(tuple(results) if expected > 1 else results[0], fidelity)


def _weakest(kernels: list[Kernel], translation: Translation, has_cudnn: bool, side: Side) -> str:
    labels = [kernel.fidelity for kernel in kernels]
    if translation.may_use_cudnn and has_cudnn and side.device != "cpu":
        labels.append("approximate")
    return min(labels, key=FIDELITIES.index, default="none")
