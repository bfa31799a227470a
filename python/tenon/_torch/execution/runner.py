"""Running an ATen call on a side."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from tenon._case import Case
from tenon._context import Kernel
from tenon._core import Error, Tensor
from tenon._op import OPS, Kind
from tenon._side import Side
from tenon._torch.execution.draws import draw_portably
from tenon._torch.execution.flags import current_cpu, current_flags, is_true, pytorch_set_to
from tenon._torch.execution.lists import Executor, UnsupportedError, is_list_call, run_over_lists
from tenon._torch.execution.memory import faithful_copy, placed_on
from tenon._torch.execution.translation import Arguments, Translation, is_readable, translate
from tenon._torch.interception.aten import AtenCall, is_plain
from tenon._torch.interception.exactness import is_ordinary, leaves_bits_open
from tenon._torch.interception.unseen import Recurrent, enclosing_recurrent

FIDELITIES = ("none", "approximate", "assumed", "verified")

# The statuses that say that Tenon does not take a call's arguments. Any other is a failure.
REFUSALS = ("argument", "shape", "dtype")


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
        return self.attempt(call) or Outcome(call.run(), None)

    def attempt(self, call: AtenCall, is_complete: bool = True) -> Outcome | None:
        """None if the call is PyTorch's to run, and then nothing has changed."""
        if self.side.is_pytorch:
            return None
        if call.function is torch.ops.aten._addmm_activation.default:
            return _addmm_activation(call, self.side)
        if call.rounds:
            return run_in_tenon(call, self.side, is_complete)
        if self.side.is_portable and call.is_draw:
            drawn = draw_portably(call, _Computer(call, self.side))
            return None if drawn is None else Outcome(drawn, "none")
        if self.side.is_portable and leaves_bits_open(call):
            return run_in_tenon(call, self.side, is_complete) or _run_canonically(call)
        return None

    def replay(self, call: AtenCall) -> list[Any] | None:
        """The results of another side's call, as far as this one can give them."""
        call = call.map(lambda tensor: placed_on(tensor, self.device))
        if "device" in call.kwargs:
            call = AtenCall(call.function, call.args, {**call.kwargs, "device": self.device})
        outcome = self.attempt(call, is_complete=False)
        try:
            with pytorch_set_to(self.side.settings if self.side.is_pytorch else {}):
                return as_list(outcome.results if outcome else call.run())
        except RuntimeError as error:  # an op or a mixture of dtypes that only the other device has
            if _is_failure(error):
                raise
            outcome = run_in_tenon(call, self.imitation())
            return as_list(outcome.results) if outcome else None

    def imitation(self) -> Side:
        if not self.side.is_pytorch:
            return self.side
        if self.side.on_gpu:
            return self.side.having(profile="torch")
        return Side("cpu", {"profile": "torch", **current_cpu(), **self.side.settings})


def as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def _is_failure(error: RuntimeError) -> bool:
    """Whether the machine failed PyTorch, rather than PyTorch refusing the call."""
    signs = "can't allocate memory", "bad_alloc", "CUDA error", "CUDNN_STATUS"
    is_known = isinstance(error, torch.OutOfMemoryError | torch.AcceleratorError)
    return is_known or any(sign in str(error) for sign in signs)


def flags_for(call: AtenCall, settings: Mapping[str, Any]) -> dict[str, Any]:
    """PyTorch's flags as they bear on the call, unless a side's own settings overrule them."""
    is_part = enclosing_recurrent.get() == Recurrent.CUDNN_LAYER
    dtype = call.tensors[0].dtype if call.tensors else None
    flags = {**current_flags(dtype, is_part or call.is_recurrent), **settings}
    if is_part and is_true("cudnn", flags["cudnn"]):
        flags["matmul_tf32"] = flags["conv_tf32"]
    return flags


def case_of(call: AtenCall, settings: dict[str, Any]) -> Case | None:
    """With its own copies of the tensors."""
    if not all(map(is_plain, call.tensors)) or not (translation := translate(call)):
        return None
    arguments = {
        name: _each_tensor(value, lambda tensor: faithful_copy(tensor, "cpu"))
        for name, value in translation.arguments.items()
    }
    try:
        return Case(translation.op, arguments, flags_for(call, settings))
    except Error as error:
        if error.status in REFUSALS:
            return None
        raise


def _each_tensor(value: Any, change: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_each_tensor(item, change) for item in value]
    return change(value) if torch.is_tensor(value) else value


class _Computer:
    """Runs Tenon's ops on PyTorch's tensors, for one ATen call."""

    def __init__(self, call: AtenCall, side: Side) -> None:
        self.kernels: list[Kernel] = []
        self.context = side.context(flags_for(call, side.settings), self.kernels.append)
        self._gpu = side.device if side.on_gpu else None

    def __call__(self, op: str, arguments: Arguments) -> list[Any]:
        def aligned(name: str, value: Any) -> Any:
            is_read = OPS[op].kinds[name] != Kind.UPDATED_TENSOR and torch.is_tensor(value)
            return placed_on(value, value.device) if is_read else value

        # PyTorch lends and borrows only tensors of its current GPU.
        with torch.cuda.device(self._gpu) if self._gpu else nullcontext():
            results = self._run(op, {name: aligned(name, x) for name, x in arguments.items()})
            return [_owned_by_pytorch(result) for result in as_list(results)]

    def _run(self, op: str, arguments: Arguments) -> Any:
        try:
            return OPS[op](**arguments, context=self.context)
        except Error as error:
            if error.status != "memory" or not self._gpu:
                raise
        torch.cuda.empty_cache()  # PyTorch's allocator may hold the GPU's free memory
        return OPS[op](**arguments, context=self.context)


def _owned_by_pytorch(result: Any) -> Any:
    """A copy, since PyTorch cannot resize borrowed memory."""
    if result is None:
        return None
    return (torch.from_dlpack(result) if isinstance(result, Tensor) else result).clone()


def run_in_tenon(call: AtenCall, side: Side, is_complete: bool = False) -> Outcome | None:
    """None if Tenon lacks the op or refuses its arguments, and then nothing has changed."""
    if is_list_call(call):
        return _run_over_lists(call, side)
    translation = translate(call)
    if translation is None:
        return None
    compute = _Computer(call, side)
    try:
        computed = translation.finish(compute(translation.op, translation.arguments), compute)
    except Error as error:
        is_unmodelled = error.status == "unsupported" and side.device.startswith("sim:")
        if error.status in REFUSALS or is_unmodelled:
            return None
        raise
    results = _delivered(call, computed)
    if results is None:
        return None
    expected = len(call.function._schema.returns)
    if is_complete and len(results) < expected:
        ours, results = results, as_list(call.run())
        for own, theirs in zip(ours, results, strict=False):
            theirs.copy_(own)
    has_cudnn = compute.context.settings["cudnn"] == "true"
    fidelity = _weakest(compute.kernels, translation, has_cudnn, side)
    return Outcome(tuple(results) if expected > 1 else results[0], fidelity)


def _addmm_activation(call: AtenCall, side: Side) -> Outcome | None:
    """cuBLASLt's epilogue has only the tanh approximation of gelu. A CPU takes the exact one."""
    aten, operands = torch.ops.aten, {k: v for k, v in call.kwargs.items() if k != "use_gelu"}
    summed = run_in_tenon(AtenCall(aten.addmm.default, call.args, operands), side)
    if summed is None:
        return None
    activation = AtenCall(aten.relu.default, (summed.results,), {})
    if call.kwargs.get("use_gelu"):
        form = "none" if side.device in ("cpu", "exact") and not side.is_portable else "tanh"
        activation = AtenCall(aten.gelu.default, activation.args, {"approximate": form})
    activated = run_in_tenon(activation, side)
    fidelity = min(summed.fidelity or "none", "approximate", key=FIDELITIES.index)
    return activated and Outcome(activated.results, fidelity)


def _run_over_lists(call: AtenCall, side: Side) -> Outcome | None:
    compute, labels = _Computer(call, side), []

    def run(single: AtenCall) -> Any:
        outcome = Runner(side).attempt(single)
        if outcome is None and single.rounds:
            raise UnsupportedError
        labels.append(outcome.fidelity if outcome else "none" if side.is_portable else "verified")
        return outcome.results if outcome else single.run()

    packed = call.named.get("scalars")  # numbers, which stay on the host
    away = [x for x in call.tensors if x.device != call.device]
    if any(not x.is_cpu or (x.dim() and x is not packed) for x in away):
        return None
    if not all(map(is_readable, call.tensors)):
        return None
    is_imitating = side.device.startswith("sim:") or side.settings.get("profile") == "torch"
    imitates_gpu = is_imitating and side.device != "cpu" and not side.is_portable
    try:
        results = run_over_lists(call, Executor(run, compute, imitates_gpu))
    except UnsupportedError:
        return None
    except Error as error:
        if error.status in REFUSALS:
            return None
        raise
    labels += [kernel.fidelity for kernel in compute.kernels]
    return Outcome(results, min(labels, key=FIDELITIES.index, default="none"))


def _delivered(call: AtenCall, results: list[Any]) -> list[Any] | None:
    """In the tensors that the call is to write, if any. None if the results do not suit those."""
    if call.is_in_place:
        target, result = call.args[0], results[0]
        suits = target.shape == result.shape and torch.can_cast(result.dtype, target.dtype)
        return [target.copy_(result)] if suits else None
    if not call.outs:
        return results
    pairs = list(zip(call.outs.values(), results, strict=False))
    if len(pairs) < len(call.outs) or any(out.dtype != result.dtype for out, result in pairs):
        return None
    return [(out if out.shape == x.shape else out.resize_(x.shape)).copy_(x) for out, x in pairs]


def _run_canonically(call: AtenCall) -> Outcome:
    """PyTorch's results, with the portable profile's NaN and, for a reduction, its zero."""
    results = call.run()
    for result in as_list(results):
        if result.is_floating_point() and is_ordinary(result) and is_plain(result):
            result.masked_fill_(result.isnan(), math.nan)
            if call.name == "aminmax":
                result.masked_fill_(result == 0, 0)
    return Outcome(results, "none")


def _weakest(kernels: list[Kernel], translation: Translation, has_cudnn: bool, side: Side) -> str:
    labels = [kernel.fidelity for kernel in kernels]
    if translation.may_use_cudnn and has_cudnn and side.device != "cpu":
        labels.append("approximate")
    return min(labels, key=FIDELITIES.index, default="none")
