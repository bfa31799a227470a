"""Running an ATen call on a side."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import torch

from tenon._case import Case
from tenon._core import Error
from tenon._side import Side
from tenon._torch.execution.attention import backend_of, backends_for, with_all_results
from tenon._torch.execution.computer import (
    REFUSALS,
    Computer,
    Contexts,
    bearing_on,
    flags_for,
    weakest,
)
from tenon._torch.execution.draws import draw_portably
from tenon._torch.execution.flags import current_cpu, installed_flags, pytorch_set_to
from tenon._torch.execution.lists import Executor, UnsupportedError, is_list_op, run_over_lists
from tenon._torch.execution.memory import faithful_copy, placed_on
from tenon._torch.execution.recipes import way_for
from tenon._torch.execution.shortcut import take_shortcut
from tenon._torch.execution.translation import is_readable, translate
from tenon._torch.interception.aten import AtenCall, is_plain
from tenon._torch.interception.exactness import is_ordinary, leaves_bits_open

_BLAS_OPS = ("mm", "bmm", "addmm")


class Outcome(NamedTuple):
    results: Any
    fidelity: str | None
    """None where Tenon lacks the op, so that PyTorch stood in."""


class Runner:
    def __init__(self, side: Side) -> None:
        self.side = side
        self.device = torch.device(side.device if side.on_gpu else "cpu")
        if side.on_gpu and not torch.cuda.is_available():
            raise Error(f"PyTorch has no GPU here for '{side.device}'; 'sim:h100' needs none")

    @cached_property
    def contexts(self) -> Contexts:
        return Contexts(self.side)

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
        if self.side.is_reproducible:
            results = self.follow_recipe(call.function, call.args, call.kwargs)
            if results is not NotImplemented:
                return Outcome(results, "none")
        elif not self.side.on_gpu and (found := take_shortcut(call, self.contexts)):
            return Outcome(*found)
        if call.name == "_addmm_activation" and not call.outs:
            return _addmm_activation(call, self)
        if call.rounds:
            return self.run_in_tenon(call, is_complete)
        if self.side.is_reproducible and call.is_draw:
            drawn = draw_portably(call, Computer(call, self.contexts))
            return None if drawn is None else Outcome(drawn, "none")
        if self.side.is_reproducible and leaves_bits_open(call):
            return self.run_in_tenon(call, is_complete) or _run_canonically(call)
        return None

    def follow_recipe(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """NotImplemented unless the call has a recipe that works, and then nothing has changed."""
        if not self.side.is_reproducible or (way := way_for(function, args, kwargs)).recipe is None:
            return NotImplemented
        return way.recipe.run(self.contexts.reproducible(way.obeys_tf32), args, kwargs)

    def run_in_tenon(self, call: AtenCall, is_complete: bool = False) -> Outcome | None:
        """None if Tenon lacks the op or refuses its arguments, and then nothing has changed."""
        if is_list_op(call.overload):
            return _run_over_lists(call, self)
        translation = translate(call)
        if translation is None:
            return None
        backend = backend_of(call) if is_complete else None
        if backend and not self.side.on_gpu and "grad_out" not in translation.arguments:
            translation = with_all_results(call, translation)
        compute = Computer(call, self.contexts, backend)
        try:
            computed = translation.finish(compute(translation.op, translation.arguments), compute)
        except Error as error:
            is_unmodelled = error.status == "unsupported" and self.side.is_simulated
            if error.status in REFUSALS or is_unmodelled:
                return None
            raise
        results = _delivered(call, computed)
        if results is None:
            return None
        if call.overload.out_keys and call.name in _BLAS_OPS and not _is_as_if_new(results[0]):
            compute.labels.append("assumed")  # cuBLAS chooses by the result's layout too
        expected = call.overload.result_count
        if is_complete and len(results) < expected:
            ours, results = results, as_list(call.run())
            for own, theirs in zip(ours, results, strict=False):
                theirs.copy_(own)
        return Outcome(tuple(results) if expected > 1 else results[0], weakest(compute.labels))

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
            if is_failure(error):
                raise
            outcome = Runner(self.imitation()).run_in_tenon(call)
            return as_list(outcome.results) if outcome else None

    def imitation(self) -> Side:
        if not self.side.is_pytorch:
            return self.side
        if self.side.on_gpu:
            return self.side.having(profile="torch")
        return Side("cpu", {"profile": "torch", **current_cpu(), **self.side.settings})


def as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def is_failure(error: RuntimeError) -> bool:
    """Whether the machine failed PyTorch, rather than PyTorch refusing the call."""
    signs = "can't allocate memory", "bad_alloc", "CUDA error", "CUDNN_STATUS"
    is_known = isinstance(error, torch.OutOfMemoryError | torch.AcceleratorError)
    return is_known or any(sign in str(error) for sign in signs)


def case_of(call: AtenCall, settings: dict[str, Any]) -> Case | None:
    """With its own copies of the tensors."""
    if not all(map(is_plain, call.tensors)) or not (translation := translate(call)):
        return None
    arguments = {
        name: _each_tensor(value, lambda tensor: faithful_copy(tensor, "cpu"))
        for name, value in translation.arguments.items()
    }
    if (backends := backends_for(call)) != "auto":
        settings = {"attention": backends, **settings}
    try:
        return Case(
            translation.op, arguments, flags_for(*bearing_on(call), settings, installed_flags())
        )
    except Error as error:
        if error.status in REFUSALS:
            return None
        raise


def _each_tensor(value: Any, change: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_each_tensor(item, change) for item in value]
    return change(value) if torch.is_tensor(value) else value


def _addmm_activation(call: AtenCall, runner: Runner) -> Outcome | None:
    """cuBLASLt's epilogue has only the tanh approximation of gelu. A CPU takes the exact one."""
    aten, operands = torch.ops.aten, {k: v for k, v in call.kwargs.items() if k != "use_gelu"}
    summed = runner.run_in_tenon(AtenCall(aten.addmm.default, call.args, operands))
    if summed is None:
        return None
    activation = AtenCall(aten.relu.default, (summed.results,), {})
    if call.kwargs.get("use_gelu"):
        is_as_on_gpu = runner.side.on_gpu or runner.side.is_simulated or runner.side.is_reproducible
        form = "tanh" if is_as_on_gpu else "none"
        activation = AtenCall(aten.gelu.default, activation.args, {"approximate": form})
    activated = runner.run_in_tenon(activation)
    fidelity = weakest([summed.fidelity or "none", "approximate"])
    return activated and Outcome(activated.results, fidelity)


def _run_over_lists(call: AtenCall, runner: Runner) -> Outcome | None:
    side, compute = runner.side, Computer(call, runner.contexts)

    def run(single: AtenCall) -> Any:
        outcome = runner.attempt(single)
        if outcome is None and single.rounds:
            raise UnsupportedError
        unrounded = "none" if side.is_reproducible else "verified"
        compute.labels.append(unrounded if outcome is None else str(outcome.fidelity))
        return outcome.results if outcome else single.run()

    packed = call.named.get("scalars")  # numbers, which stay on the host
    away = [x for x in call.tensors if x.device != call.device]
    if any(not x.is_cpu or (x.dim() and x is not packed) for x in away):
        return None
    if not all(map(is_readable, call.tensors)):
        return None
    try:
        results = run_over_lists(
            call, Executor(run, runner.follow_recipe, compute, side.imitates_gpu)
        )
    except UnsupportedError:
        return None
    except Error as error:
        if error.status in REFUSALS:
            return None
        raise
    return Outcome(results, weakest(compute.labels))


def _delivered(call: AtenCall, results: list[Any]) -> list[Any] | None:
    """In the tensors that the call is to write, if any. None if the results do not suit those."""
    if call.is_in_place:
        target, result = call.args[0], results[0]
        suits = target.shape == result.shape and torch.can_cast(result.dtype, target.dtype)
        return [target.copy_(result)] if suits else None
    if not call.overload.out_keys:
        return results
    pairs = list(zip(call.outs.values(), results, strict=False))
    if len(pairs) < len(call.outs) or any(out.dtype != result.dtype for out, result in pairs):
        return None
    return [(out if out.shape == x.shape else out.resize_(x.shape)).copy_(x) for out, x in pairs]


def _is_as_if_new(out: Any) -> bool:
    return bool(out.is_contiguous() and out.data_ptr() % 16 == 0)


def _run_canonically(call: AtenCall) -> Outcome:
    """PyTorch's results, with the portable profile's NaN and, for a reduction, its zero."""
    results = call.run()
    for result in as_list(results):
        if result.is_floating_point() and is_ordinary(result) and is_plain(result):
            result.masked_fill_(result.isnan(), math.nan)
            if call.name == "aminmax":
                result.masked_fill_(result == 0, 0)
    return Outcome(results, "none")
