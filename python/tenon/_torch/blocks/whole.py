"""A composite op that is computed in one piece, and differentiated through its parts."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tenon._torch.interception.aten import AtenCall
from tenon._torch.interception.routing import Route, without_routes

Function = Callable[..., Any]


def in_one_piece(
    call: AtenCall, whole: Route = AtenCall.run_whole, parts: Route = AtenCall.run
) -> Any:
    """`whole` gives the result, and `parts` its derivatives. Neither is routed or autocast."""
    tensors = {name: value for name, value in call.named.items() if torch.is_tensor(value)}
    names, blank = list(tensors), call.having(**dict.fromkeys(tensors))  # autograd saves them

    def of_tensors(route: Route) -> Function:
        def function(*values: Any) -> Any:
            with without_routes(), torch._C._DisableAutocast():
                return route(blank.having(**dict(zip(names, values, strict=True))))

        return function

    return _Whole.apply(of_tensors(whole), of_tensors(parts), *tensors.values())


class _Whole(torch.autograd.Function):
    @staticmethod
    def forward(whole: Function, parts: Function, *tensors: Any) -> Any:
        return whole(*tensors)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _, context.parts, *tensors = inputs
        context.save_for_backward(*tensors)
        context.save_for_forward(*tensors)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        needs = context.needs_input_grad[2:]
        function, inputs = _of_some(context.parts, context.saved_tensors, needs)
        found = iter(_pull_back(function, inputs, gradient))
        return None, None, *(next(found) if need else None for need in needs)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        """The transpose of the backward pass, since forward mode cannot be nested."""
        varies = [tangent is not None for tangent in tangents[2:]]
        function, inputs = _of_some(context.parts, context.saved_tensors, varies)
        result, pull_back = torch.func.vjp(function, *inputs)[:2]
        push_forward = torch.func.vjp(pull_back, torch.zeros_like(result))[1]
        return push_forward(tuple(tangent for tangent in tangents if tangent is not None))[0]

    @staticmethod
    def vmap(info: Any, dims: tuple[int | None, ...], *inputs: Any) -> tuple[Any, int]:
        """A sample at a time, since PyTorch's batching rules would take the op apart."""
        samples = (
            [x if dim is None else x.select(dim, i) for x, dim in zip(inputs, dims, strict=True)]
            for i in range(info.batch_size)
        )
        return torch.stack([_Whole.apply(*sample) for sample in samples]), 0


def _of_some(
    function: Function, tensors: Sequence[Any], chosen: Sequence[bool]
) -> tuple[Function, list[Any]]:
    """The function of the chosen tensors alone, and those tensors."""
    pairs = list(zip(tensors, chosen, strict=True))

    def restricted(*values: Any) -> Any:
        given = iter(values)
        return function(*(next(given) if is_chosen else x for x, is_chosen in pairs))

    return restricted, [x for x, is_chosen in pairs if is_chosen]


def _pull_back(function: Function, inputs: list[Any], gradient: Any) -> Any:
    """torch.func refuses saved-tensor hooks, and autograd alone cannot see through torch.func."""
    if any(map(torch._C._functorch.is_functorch_wrapped_tensor, inputs)):
        return torch.func.vjp(function, *inputs)[1](gradient)
    is_higher_order = torch.is_grad_enabled()
    with torch.enable_grad():
        # A view apiece, so that a tensor that is given twice gets each part of its gradient.
        inputs = [x.view_as(x) for x in inputs]
        result = function(*inputs)
    return torch.autograd.grad(result, inputs, gradient, create_graph=is_higher_order)
