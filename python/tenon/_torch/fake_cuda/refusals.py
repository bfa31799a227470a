"""Clear errors for the code that only a real GPU can run."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch._dynamo.output_graph import OutputGraph

from tenon._core import Error
from tenon._imports import after_import
from tenon._torch.fake_cuda.memory import is_on_gpu
from tenon._torch.interception.aten import tensors_in
from tenon._torch.interception.patch import Patch

_COMPILED = "torch.compile on cuda tensors"


def refusal(what: str) -> Error:
    return Error(f"Tenon cannot simulate {what}: that needs a real GPU")


def _refusing(what: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(what)

    return refuse


def _compile_for_cpu(
    compile_graph: Callable[..., Any], output: Any, graph: Any, inputs: list[Any]
) -> Callable[..., Any]:
    """Dynamo's guards cannot tell the devices apart, so each run of the graph is checked."""
    compiled = (
        None if any(map(is_on_gpu, tensors_in(inputs))) else compile_graph(output, graph, inputs)
    )

    def run(*args: Any) -> Any:
        if compiled is None or any(map(is_on_gpu, tensors_in(args))):
            raise refusal(_COMPILED)
        return compiled(*args)

    return run


def _trace_for_cpu(run_node: Callable[..., Any], tracer: Any, node: Any, *args: Any) -> Any:
    words = node.target, *node.args, *node.kwargs.values()
    if any(str(x).startswith("cuda") for x in words if isinstance(x, str | torch.device)):
        raise refusal(_COMPILED)
    return run_node(tracer, node, *args)


def _refuse_triton(jit: Any) -> None:
    jit.KernelInterface.__getitem__ = jit.JITFunction.run = _refusing("a Triton kernel")


def _refuse_cuda_sources(extensions: Any) -> None:
    def build(
        original: Callable[..., Any], name: str, sources: Any, *args: Any, **kwargs: Any
    ) -> Any:
        files = [sources] if isinstance(sources, str) else sources
        if any(map(extensions._is_cuda_file, files)):
            raise refusal(f"the CUDA extension '{name}'")
        return original(name, sources, *args, **kwargs)

    Patch(extensions, "_jit_compile", build).__enter__()


def install_refusals() -> None:
    Patch(OutputGraph, "call_user_compiler", _compile_for_cpu).__enter__()
    Patch(torch._dynamo.utils, "run_node", _trace_for_cpu).__enter__()
    torch.cuda.CUDAGraph.__new__ = _refusing("a CUDA graph")
    torch.cuda._compile_kernel = _refusing("a kernel in CUDA C++")
    torch.cuda.cudart = _refusing("a call of the CUDA runtime")
    after_import("triton.runtime.jit", _refuse_triton)
    after_import("torch.utils.cpp_extension", _refuse_cuda_sources)
