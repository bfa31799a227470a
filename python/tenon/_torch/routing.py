"""Has calls on CPU tensors take the route that they would take on a GPU, above ATen."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

from tenon._torch.aten import KEPT_WHOLE

# What autocast runs in float32 on a GPU but not on a CPU: by converting the inputs, or by dtype.
WIDENED = frozenset(
    """acos asin cosh cosine_similarity dist erfinv exp expm1 group_norm interpolate layer_norm log
    log10 log1p log2 logsumexp pdist pow reciprocal renorm rsqrt sinh softplus tan
    __pow__ __rpow__ __rdiv__ __rtruediv__""".split()  # noqa: SIM905
)
GIVEN_DTYPE = frozenset(
    {"cumprod", "cumsum", "linalg_vector_norm", "log_softmax", "norm", "softmax", "softmin", "sum"}
)


def is_narrow(value: Any) -> bool:
    return torch.is_tensor(value) and value.dtype in (torch.float16, torch.bfloat16)


class GpuRouting(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.saw_autocast = False

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if torch.is_autocast_enabled("cpu"):
            self.saw_autocast = True
            has_dtype = any(isinstance(x, torch.dtype) for x in (*args, *kwargs.values()))
            if name in WIDENED:
                args, kwargs = tree_map(lambda x: x.float() if is_narrow(x) else x, (args, kwargs))
            elif name in GIVEN_DTYPE and args and is_narrow(args[0]) and not has_dtype:
                kwargs["dtype"] = torch.float32
        changes_dtype = any(isinstance(x, torch.dtype) for x in (*args, *kwargs.values()))
        if name in KEPT_WHOLE and ("softmax" not in name or changes_dtype):
            return _call_whole(function, args, kwargs)
        return function(*args, **kwargs)


class PortableRouting(GpuRouting):
    """A route that depends on no layout: `linear` would add its bias after rounding, at times."""

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function is torch.nn.functional.linear and args:
            args = (args[0].contiguous(), *args[1:])
        return super().__torch_function__(function, types, args, kwargs)


def _call_whole(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    leaves, structure = tree_flatten((args, kwargs))

    def call(*leaves: Any) -> Any:
        args, kwargs = tree_unflatten(list(leaves), structure)
        return function(*args, **kwargs)

    return _Whole.apply(call, *leaves)


class _Whole(torch.autograd.Function):
    """Forward, a composite op passes autograd in one piece. Backward, it is taken apart."""

    @staticmethod
    def forward(context: Any, call: Callable[..., Any], *leaves: Any) -> Any:
        context.call = call
        context.others = [None if torch.is_tensor(leaf) else leaf for leaf in leaves]
        context.save_for_backward(*(leaf if torch.is_tensor(leaf) else None for leaf in leaves))
        with torch._C._AutoDispatchBelowAutograd():
            return call(*leaves)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        pairs = zip(context.saved_tensors, context.others, strict=True)
        leaves = [other if saved is None else saved for saved, other in pairs]
        needs = context.needs_input_grad[1:]
        is_higher_order = torch.is_grad_enabled()
        with torch.enable_grad():
            # A view apiece, so that a tensor that is given twice gets each part of its gradient.
            leaves = [x.view_as(x) if need else x for x, need in zip(leaves, needs, strict=True)]
            wanted = [x for x, need in zip(leaves, needs, strict=True) if need]
            result = context.call(*leaves)
        found = iter(torch.autograd.grad(result, wanted, gradient, create_graph=is_higher_order))
        return None, *(next(found) if need else None for need in needs)
