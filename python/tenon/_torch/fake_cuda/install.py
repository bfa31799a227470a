"""Giving this process's PyTorch a simulated GPU, for as long as the process lives."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch._dynamo import eval_frame
from torch._dynamo.types import FrameAction, FrameExecStrategy
from torch.overrides import _get_current_function_mode_stack, _pop_mode, _push_mode
from torch.utils._device import DeviceContext

from tenon._side import Side
from tenon._torch.blocks.attention import simulated_side
from tenon._torch.fake_cuda.backward import run_backward
from tenon._torch.fake_cuda.driver import install_driver
from tenon._torch.fake_cuda.functions import CudaFunctions
from tenon._torch.fake_cuda.gpu import Gpu
from tenon._torch.fake_cuda.legacy import install_tensor_types
from tenon._torch.fake_cuda.memory import CUDA, is_on_gpu
from tenon._torch.fake_cuda.refusals import install_refusals
from tenon._torch.fake_cuda.state import Switch
from tenon._torch.fake_cuda.storages import install_storages
from tenon._torch.fake_cuda.transfers import Function
from tenon._torch.interception.aten import Interception
from tenon._torch.interception.patch import Patch
from tenon._torch.interception.routing import CAUSAL_BIAS, GPU_KEY, is_routed_by
from tenon._torch.interception.threads import passed_to_threads

_for_good = ExitStack()


def install(side: Side) -> Gpu:
    gpu = Gpu(side)
    mode = CudaFunctions(Switch(Interception(gpu.handle)))
    install_driver(side.device)
    install_storages(mode.switch)
    install_tensor_types()
    install_refusals()
    for patch in _patches(mode):
        _for_good.enter_context(patch)
    torch.jit._builtins._register_builtin(
        torch.overrides.has_torch_function, "aten::has_torch_function"
    )
    skip = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)
    eval_frame.set_code_exec_strategy(CudaFunctions.__torch_function__.__code__, skip)

    @contextmanager
    def in_this_thread() -> Iterator[None]:
        simulated_side.set(side)
        with mode, passed_to_threads(in_this_thread):
            yield

    _for_good.enter_context(in_this_thread())
    return gpu


def _patches(mode: CudaFunctions) -> list[Patch]:
    """Of the places where PyTorch goes around a function mode, or is disturbed by one."""
    return [
        CAUSAL_BIAS,
        Patch(torch.autograd, "_engine_run_backward", partial(run_backward, mode)),
        Patch(torch._C._autograd, "_push_saved_tensors_default_hooks", partial(_push_hooks, mode)),
        Patch(torch._C, "_group_tensors_by_device_and_dtype", _group_tensors),
        Patch(torch._C.ScriptFunction, "__call__", partial(_run_scripted, mode)),
        Patch(torch._C.ScriptMethod, "__call__", partial(_run_scripted, mode)),
        Patch(torch._tensor_str, "_tensor_str", partial(_print_values, mode)),
        # With any mode, MultiheadAttention and the transformer's layers leave their fused paths.
        Patch(torch.overrides, "has_torch_function", partial(_without, mode)),
        # The default device's mode must see a call first, but it puts itself beneath all others.
        Patch(DeviceContext, "__enter__", partial(_without, mode)),
        Patch(DeviceContext, "__exit__", partial(_without, mode)),
        Patch(torch, "_use_cudnn_rnn_flatten_weight", lambda _: False),
        Patch(torch.backends.cudnn, "is_acceptable", _is_for_cudnn),
    ]


def _without(mode: CudaFunctions, function: Function, /, *args: Any) -> Any:
    """Takes `mode` from the bottom of the stack for the length of a call."""
    if mode not in _get_current_function_mode_stack():
        return function(*args)
    _set_modes(_get_current_function_mode_stack()[1:])
    try:
        return function(*args)
    finally:
        _set_modes([mode, *_get_current_function_mode_stack()])


def _set_modes(modes: Sequence[Any]) -> None:
    for _ in _get_current_function_mode_stack():
        _pop_mode()
    for mode in modes:
        _push_mode(mode)


def _push_hooks(mode: CudaFunctions, push: Function, pack: Function, unpack: Function) -> None:
    push(mode.as_script(pack), mode.as_script(unpack))


def _run_scripted(mode: CudaFunctions, run: Function, /, *args: Any, **kwargs: Any) -> Any:
    """TorchScript makes its calls in C++, and a kernel that it has fused makes none."""

    def run_op_by_op(*args: Any, **kwargs: Any) -> Any:
        with torch.jit.optimized_execution(False) if is_routed_by(GPU_KEY) else nullcontext():
            return run(*args, **kwargs)

    with torch._C.DisableTorchFunction():
        return mode.run(run_op_by_op, *args, **kwargs)


def _print_values(mode: CudaFunctions, as_text: Function, tensor: Any, indent: int) -> Any:
    """Choosing a format takes some arithmetic, which is not the script's."""
    return _without(mode, as_text, tensor, indent)


def _is_for_cudnn(_: Function, tensor: Any) -> bool:
    is_float = tensor.dtype in torch.backends.cudnn.CUDNN_TENSOR_DTYPES
    return bool(torch.backends.cudnn.enabled and tensor.is_cuda and is_float)


def _group_tensors(group: Function, lists: list[list[Any]], with_indices: bool) -> dict[Any, Any]:
    """Optimizers and gradient clipping group their tensors so, by the first list's devices."""
    if not lists or not any(places := [is_on_gpu(tensor) for tensor in lists[0]]):
        return dict(group(lists, with_indices))
    groups = {}
    for on_gpu in dict.fromkeys(places):
        chosen = [index for index, place in enumerate(places) if place == on_gpu]
        share = [tensors and [tensors[index] for index in chosen] for tensors in lists]
        for (device, dtype), (tensors, indices) in group(share, with_indices).items():
            groups[CUDA if on_gpu else device, dtype] = tensors, [chosen[i] for i in indices]
    return groups
