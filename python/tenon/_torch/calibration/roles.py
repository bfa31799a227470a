"""What the dims of a library call's tensors are for. Probes and samples are made from this."""

from typing import Any, NamedTuple

from tenon._torch.interception.aten import AtenCall


class Axis(NamedTuple):
    """A dim of the result along which its elements are independent of each other."""

    result: int
    arguments: dict[str, int]
    """The dim that it is in each argument. One that lacks the dim, or has size 1, broadcasts."""


class Summed(NamedTuple):
    """A dim that is summed over, in the two tensors whose products are added."""

    dims: dict[str, int]
    groups: int = 1
    """The sum covers only its own group's share of the first tensor's dim."""


class Roles(NamedTuple):
    axes: list[Axis]
    summed: Summed
    terms: int
    """Of each element's sum."""
    addend: str | None = None
    result: int = 0
    """Which of the op's results the library computes."""


def _matmul(given: dict[str, Any], a: str, b: str, addend: str | None = None) -> Roles:
    def axis(result: int, dims: dict[str, int]) -> Axis:
        return Axis(result, dims | ({addend: result} if addend else {}))

    rank, is_by_vector = given[a].dim(), given[b].dim() == 1
    axes = [axis(-3, {a: 0, b: 0})] if rank == 3 else []
    if rank > 1:
        axes += [axis(-1, {a: 0})] if is_by_vector else [axis(-2, {a: -2}), axis(-1, {b: -1})]
    return Roles(axes, Summed({a: -1, b: 0 if is_by_vector else -2}), given[a].shape[-1], addend)


def _convolution(given: dict[str, Any]) -> Roles:
    own, other = (1, 0) if given["transposed"] else (0, 1)
    return _sliding(given, {"input": 0}, {"weight": own, "bias": 0}, other)._replace(addend="bias")


def _input_gradient(given: dict[str, Any]) -> Roles:
    own, other = (0, 1) if given["transposed"] else (1, 0)
    return _sliding(given, {"grad_output": 0, "input": 0}, {"weight": own, "input": 1}, other)


def _sliding(
    given: dict[str, Any], batch: dict[str, int], channels: dict[str, int], summed_dim: int
) -> Roles:
    """A pass that slides the weight over the first tensor of `batch`, and sums its channels."""
    image, groups = next(iter(batch)), given["groups"]
    axes = [Axis(0, batch)] + [Axis(1, channels)] * (groups == 1)
    terms = given[image].shape[1] // groups * given["weight"].shape[2:].numel()
    return Roles(axes, Summed({image: 1, "weight": summed_dim}, groups), terms)


def _weight_gradient(given: dict[str, Any]) -> Roles:
    maps = ("input", "grad_output") if given["transposed"] else ("grad_output", "input")
    axes = [Axis(dim, {name: 1, "weight": dim}) for dim, name in enumerate(maps)]
    terms = given[maps[0]].numel() // given[maps[0]].shape[1]
    summed = Summed({"input": 0, "grad_output": 0})
    return Roles(axes if given["groups"] == 1 else [], summed, terms, result=1)


def _attention(given: dict[str, Any]) -> Roles:
    tensors = "query", "key", "value", "attn_bias", "attn_mask"
    shares_keys = given["query"].shape[1] != given["key"].shape[1]
    axes = [Axis(dim, dict.fromkeys(tensors, dim)) for dim in ((-4,) if shares_keys else (-4, -3))]
    return Roles(axes, Summed({"key": 2, "value": 2}), 2 * given["key"].shape[2])


# The two factors, and then the addend.
MATMULS = {
    "mm": ("self", "mat2"),
    "bmm": ("self", "mat2"),
    "mv": ("self", "vec"),
    "dot": ("self", "tensor"),
    "addmm": ("mat1", "mat2", "self"),
    "baddbmm": ("batch1", "batch2", "self"),
    "addmv": ("mat", "vec", "self"),
}


def roles_of(call: AtenCall) -> Roles | None:
    """None for an op that calibration does not know."""
    given = call.named
    if not call.overload.is_aten:
        return None
    if call.name in MATMULS:
        return _matmul(given, *MATMULS[call.name])
    if call.name == "convolution":
        return _convolution(given)
    if call.name == "convolution_backward":
        return (_input_gradient if given["output_mask"][0] else _weight_gradient)(given)
    is_attention = call.name.startswith("_scaled_dot_product") and "backward" not in call.name
    return _attention(given) if is_attention and given["query"].dim() == 4 else None
