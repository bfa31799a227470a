"""The simulated GPU's part of each ATen call: which calls are its own, and running those."""

from typing import Any

import torch

from tenon._core import Error
from tenon._torch.blocks.attention import is_dropping_attention
from tenon._torch.blocks.takeover import Takeover
from tenon._torch.execution.gpu_draws import Philox, draw_as_gpu, lose_track
from tenon._torch.fake_cuda.generators import philox_of
from tenon._torch.fake_cuda.memory import is_on_gpu, mark
from tenon._torch.interception.aten import META, AtenCall, tensors_in
from tenon._torch.interception.exactness import names
from tenon._torch.interception.routing import GPU_KEY, is_routed_by, unrouted
from tenon._torch.interception.unseen import enclosing_recurrent

aten = torch.ops.aten

# The arguments that a GPU's kernels also take from the CPU.
_HOST_ARGUMENTS = names("lengths input_lengths target_lengths targets batch_sizes scalars")
_INDEXING = names("index index_put _index_put_impl _unsafe_index _unsafe_index_put")
_TAKE_NUMBERS = names("add sub mul div")


class Gpu(Takeover):
    """A takeover of the calls on marked tensors alone."""

    def handle(self, call: AtenCall) -> Any:
        with torch._C.DisableTorchFunction():
            on_gpu = [is_on_gpu(tensor) for tensor in call.tensors]
            if not (any(on_gpu) or _makes_gpu_tensor(call)) or call.device == META:
                return call.run()
            if any(on_gpu) and not all(on_gpu) and not call.is_bookkeeping:
                _check_devices(call)
                call = _with_numbers(call)
            results = self._run(call)
            if not (call.is_in_place and call.name in ("copy", "set")):  # perhaps a CPU's tensor
                for result in tensors_in(results):
                    mark(result)
            return results

    def _run(self, call: AtenCall) -> Any:
        if call.is_draw or call.is_random:
            philox = philox_of(call.named.get("generator"))
            if not call.is_draw or is_dropping_attention.get() or enclosing_recurrent.get():
                lose_track(philox)  # these kernels draw in ways of their own
            if call.is_draw:
                return self._drawn(call, philox)
        try:
            return super().handle(call)
        except NotImplementedError as error:
            if "'CPU' backend" not in str(error):
                raise
        raise Error(f"Tenon cannot simulate {call.function}, whose only kernel is for a real GPU")

    def _drawn(self, call: AtenCall, philox: Philox) -> Any:
        outcome = draw_as_gpu(call, philox, self._runner_on(self._side.device))
        if outcome.fidelity is None:
            self._count(
                self.uncovered, "attention's dropout" if is_dropping_attention.get() else call.label
            )
        return self._counted(call, outcome)


def _makes_gpu_tensor(call: AtenCall) -> bool:
    """C++ asks for a new tensor on the CPU, which is where it takes the GPU's tensors to be."""
    is_factory = not call.tensors or "device" in call.kwargs or call.name == "lift_fresh"
    return is_factory and is_routed_by(GPU_KEY)


def _check_devices(call: AtenCall) -> None:
    if call.name in ("copy", "_foreach_copy") or torch._C._current_autograd_node():
        return
    exempt = {"indices"} if call.name in _INDEXING else _HOST_ARGUMENTS
    checked = [value for name, value in call.named.items() if name not in exempt]
    arrays = [tensor for tensor in tensors_in(checked) if tensor.dim()]
    if not all(map(is_on_gpu, (*arrays, *call.written))):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"cuda:0 and cpu! (when calling {call.function})"
        )


def _with_numbers(call: AtenCall) -> AtenCall:
    """A GPU's arithmetic takes a CPU's single value as a number, and so divides by a reciprocal."""
    if call.name not in _TAKE_NUMBERS or not all(map(torch.is_tensor, call.args[:2])):
        return call
    operands = [x if is_on_gpu(x) or x.dim() else x.item() for x in call.args[:2]]
    if torch.result_type(*operands) != torch.result_type(*call.args[:2]):
        return call
    return AtenCall(call.function, (*operands, *call.args[2:]), call.kwargs)


def _dropout(values: Any, p: float, train: bool) -> Any:
    """A GPU has one kernel for it: is_fused_kernel_acceptable, in ATen's native/Dropout.cpp."""
    if train and 0 < p < 1 and values.numel() and is_on_gpu(values):
        return aten.native_dropout(values, p, train)[0]
    return unrouted(AtenCall(aten.dropout.default, (values, p, train), {}))


_ROUTES = torch.library.Library("aten", "IMPL", GPU_KEY)
_ROUTES.impl(aten.dropout.default, _dropout)
