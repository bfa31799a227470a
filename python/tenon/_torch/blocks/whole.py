"""A composite op that is computed in one piece, and differentiated through its parts."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

from tenon._torch.interception.aten import AtenCall
from tenon._torch.interception.routing import Route, without_routes

Function = Callable[..., Any]
Gradients = Callable[[AtenCall, Any, Sequence[bool]], Any]
"""From a call, its result's gradient and which of its tensors need one, to theirs; or None."""
_TENSOR = object()


def in_one_piece(
    call: AtenCall,
    whole: Route = AtenCall.run_whole,
    parts: Route = AtenCall.run,
    within: Callable[[], AbstractContextManager[Any]] = nullcontext,
    gradients: Gradients | None = None,
) -> Any:
    """`whole` gives the results, and `parts` their derivatives, which are taken `within` a block.

    `gradients` is tried first for a plain backward pass. None of them is routed or autocast.
    """
    leaves, structure = tree_flatten((call.args, call.kwargs))
    tensors = list(filter(torch.is_tensor, leaves))
    blanks = [_TENSOR if torch.is_tensor(x) else x for x in leaves]  # autograd saves the tensors
    op = call.function

    def of_tensors(route: Route) -> Function:
        def function(*values: Any) -> Any:
            given = iter(values)
            filled = [next(given) if x is _TENSOR else x for x in blanks]
            with without_routes(), torch._C._DisableAutocast():
                return route(AtenCall(op, *tree_unflatten(filled, structure)))

        return function

    def backward(gradient: Any, needs: Sequence[bool], *values: Any) -> Any:
        return gradients and of_tensors(lambda own: gradients(own, gradient, needs))(*values)

    return _Whole.apply(_Ways(of_tensors(whole), of_tensors(parts), backward, within), *tensors)


@dataclass(frozen=True)
class _Ways:
    whole: Function
    parts: Function
    backward: Function
    within: Callable[[], AbstractContextManager[Any]]


class _Whole(torch.autograd.Function):
    """Of a function that gives a tensor, or a tuple of them."""

    @staticmethod
    def forward(ways: _Ways, *tensors: Any) -> Any:
        # Autograd forbids writing into a result that is a view made in here.
        return tree_map(lambda x: x.clone() if x._is_view() else x, ways.whole(*tensors))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Any) -> None:
        context.ways, *tensors = inputs
        context.save_for_backward(*tensors)
        context.save_for_forward(*tensors)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        needs, tensors = context.needs_input_grad[1:], context.saved_tensors
        gradient = gradients if len(gradients) > 1 else gradients[0]
        is_plain = not torch.is_grad_enabled() and not _are_transformed([*tensors, *gradients])
        with torch._C.DisableTorchFunction():  # as in the route that made this node
            if is_plain and (all_at_once := context.ways.backward(gradient, needs, *tensors)):
                return None, *all_at_once
            function, inputs = _of_some(context.ways.parts, tensors, needs)
            with context.ways.within():
                found = iter(_pull_back(function, inputs, gradient))
        return None, *(next(found) if need else None for need in needs)

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Any) -> Any:
        """The transpose of the backward pass, since forward mode cannot be nested."""
        varies = [tangent is not None for tangent in tangents]
        function, inputs = _of_some(context.ways.parts, context.saved_tensors, varies)
        with context.ways.within():
            result, pull_back = torch.func.vjp(function, *inputs)[:2]
            push_forward = torch.func.vjp(pull_back, tree_map(torch.zeros_like, result))[1]
            return push_forward(tuple(tangent for tangent in tangents if tangent is not None))[0]

    @staticmethod
    def vmap(info: Any, dims: tuple[int | None, ...], *inputs: Any) -> tuple[Any, int]:
        """A sample at a time, since PyTorch's batching rules would take the op apart."""
        samples = (
            [x if dim is None else x.select(dim, i) for x, dim in zip(inputs, dims, strict=True)]
            for i in range(info.batch_size)
        )
        results = [_Whole.apply(*sample) for sample in samples]
        return tree_map(lambda *each: torch.stack(each), *results), 0


# Function.apply would work this out for every call.
vars(_Whole.forward)["__signature__"] = inspect.signature(_Whole.forward)


def _of_some(
    function: Function, tensors: Sequence[Any], chosen: Sequence[bool]
) -> tuple[Function, list[Any]]:
    """The function of the chosen tensors alone, and those tensors."""
    pairs = list(zip(tensors, chosen, strict=True))

    def restricted(*values: Any) -> Any:
        given = iter(values)
        return function(*(next(given) if is_chosen else x for x, is_chosen in pairs))

    return restricted, [x for x, is_chosen in pairs if is_chosen]


def _are_transformed(tensors: Sequence[Any]) -> bool:
    return any(map(torch._C._functorch.is_functorch_wrapped_tensor, tensors))


def _pull_back(function: Function, inputs: list[Any], gradient: Any) -> Any:
    """torch.func refuses saved-tensor hooks, and autograd alone cannot see through torch.func."""
    if _are_transformed(inputs):
        return torch.func.vjp(function, *inputs)[1](gradient)
    is_higher_order = torch.is_grad_enabled()
    with torch.enable_grad():
        # A view apiece, so that a tensor that is given twice gets each part of its gradient.
        inputs = [x.view_as(x) for x in inputs]
        result = function(*inputs)
    return torch.autograd.grad(result, inputs, gradient, create_graph=is_higher_order)
