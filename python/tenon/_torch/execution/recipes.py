"""How `portable` and `invariant` run a call, decided once for all the calls of its signature.

The decision is that of the general way, in `Runner.attempt` and `translate`. Where that would look
at more than a signature holds, no decision is kept, and each such call takes the general way.
"""

from dataclasses import dataclass
from typing import Any

import torch

from tenon._core import Recipe, signature
from tenon._op import OPS
from tenon._torch.execution.lists import is_list_op
from tenon._torch.execution.translation import Translation, as_they_are, steady_names, translate
from tenon._torch.interception.aten import AtenCall, is_composite
from tenon._torch.interception.counterparts import COUNTERPARTS, Cast
from tenon._torch.interception.exactness import (
    depends_on_arguments,
    depends_on_ties,
    leaves_bits_open,
    names,
)

# The composite ops for which Tenon's op has the bits of the parts that their routes would take.
_WHOLE = names("layer_norm linear log_softmax rms_norm scaled_dot_product_attention softmax")
# The composite ops that only make views, or copies in the same dtype.
_RESHAPES = names("chunk contiguous expand_as flatten narrow reshape unflatten view_as")
MOST_SIGNATURES = 1 << 14


@dataclass(frozen=True, slots=True)
class Way:
    is_pytorchs: bool = False
    """Whether PyTorch runs the call, since it is exact."""
    recipe: Recipe | None = None
    device: str = "cpu"
    is_composite: bool = False
    rounds: bool = False
    obeys_tf32: bool = False


_ways: dict[bytes | None, Way] = {}
_GENERAL, _PYTORCHS = Way(), Way(is_pytorchs=True)


def way_for(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Way:
    key = signature(function, args, kwargs)
    if way := _ways.get(key):
        return way
    if key is None:
        return _GENERAL
    if len(_ways) >= MOST_SIGNATURES:
        _ways.clear()
    with torch._C.DisableTorchFunction():
        return _ways.setdefault(key, _decide(AtenCall(function, args, kwargs)))


def _decide(call: AtenCall) -> Way:
    """A signature holds the function's address, and AtenCall's cache keeps the function alive."""
    if not call.overload.is_aten:
        return _by_tenon(call, rounds=True) if call.overload.is_tenons else _GENERAL
    if is_composite(call.function):
        if call.name in _RESHAPES:
            return _PYTORCHS
        return _by_tenon(call, rounds=True) if _can_stay_whole(call) else _GENERAL
    if call.is_bookkeeping or call.name == "zeros":
        return _PYTORCHS
    if call.overload.is_seeded or call.is_draw or not call.tensors:
        return _GENERAL
    # Tenon's op has PyTorch's bits where nothing ties, and takes less time than looking for ties.
    if depends_on_ties(call.name):
        return _by_tenon(call, rounds=True)
    if depends_on_arguments(call.name):
        return _GENERAL
    return _by_tenon(call, call.rounds) if call.rounds or leaves_bits_open(call) else _PYTORCHS


def _can_stay_whole(call: AtenCall) -> bool:
    """PyTorch has rules of its own for mixtures of dtypes, and for a linear layer's odd shapes."""
    if call.name not in _WHOLE:
        return False
    mask: Any = call.named.get("attn_mask")
    dtypes = {x.dtype for x in call.tensors if x is not mask or x.dtype != torch.bool}
    ranks = [x.dim() for x in call.tensors[1:]]
    is_usual = call.name != "linear" or ranks in ([2], [2, 1])
    return is_usual and len(dtypes) == 1 and call.args[0].is_floating_point()


def _by_tenon(call: AtenCall, rounds: bool) -> Way:
    recipe = _recipe_for(call)
    if recipe is None:
        return _GENERAL
    counterpart = COUNTERPARTS.get(call.name)
    may_multiply = not counterpart or counterpart.cast_on_cuda == Cast.TO_16_BITS
    return Way(
        recipe=recipe,
        device=str(call.device),
        is_composite=is_composite(call.function),
        rounds=rounds,
        obeys_tf32=may_multiply and any(x.dtype == torch.float32 for x in call.tensors),
    )


def _recipe_for(call: AtenCall) -> Recipe | None:
    """None unless one op gives all the results, from the call's arguments as they are."""
    overload, taken = call.overload, steady_names(call.overload)
    written = overload.keys[:1] if call.is_in_place else []
    if taken is None or overload.written_keys != written or is_list_op(overload):
        return None
    if not call.args or any(tensor.device != call.device for tensor in call.tensors):
        return None
    translation = translate(call)
    if translation is None or translation.finish is not as_they_are:
        return None
    if OPS[translation.op].result_count != overload.result_count:
        return None
    sources = _sources(call, taken, translation)
    constants = {k: v for k, v in translation.arguments.items() if k not in sources.values()}
    if any(isinstance(value, torch.Tensor | list | tuple) for value in constants.values()):
        return None
    op_names = [sources.get(key) for key in call.named]
    return Recipe(translation.op, op_names, constants, call.is_in_place)


def _sources(call: AtenCall, taken: dict[str, str], translation: Translation) -> dict[str, str]:
    """The op's name for each of the call's arguments that the translation hands on."""
    given, arguments = call.named, translation.arguments
    sources = {
        key: taken[key]
        for key, value in given.items()
        if value is not None and arguments.get(taken[key]) is value
    }
    for name, value in arguments.items():  # a rule may have moved a tensor to another name
        if isinstance(value, torch.Tensor) and name not in sources.values():
            sources |= {key: name for key in given.keys() - sources if given[key] is value}
    return sources
