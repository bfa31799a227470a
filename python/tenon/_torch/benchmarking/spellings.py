"""The ways in which PyTorch may spell a call of one of Tenon's ops, most usual first."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from tenon._exchange import tensor
from tenon._op import OPS, Kind, Op
from tenon._torch.interception.counterparts import counterparts_in

Arguments = dict[str, Any]

HOMES = {
    "torch": torch,
    "torch.nn.functional": torch.nn.functional,
    "torch.linalg": torch.linalg,
}
ALIASES = {
    "median_dim": "median",
    "batch_norm_with_statistics": "native_batch_norm",
    "batch_norm_backward": "native_batch_norm_backward",
}
TRUE_WORDS = ("true", "yes", "on", "1")
REDUCTIONS = ("none", "mean", "sum")  # as ATen numbers them


class Spelling(NamedTuple):
    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Arguments


def value_of(op: Op, name: str, text: str) -> Any:
    """Of an argument whose text the library has accepted."""
    kind, word = op.kinds[name], text.lower()
    if kind == Kind.CHOICE:
        return None if word == "none" and name in ("rounding_mode", "reduce") else text
    if word == "none":
        return None
    if kind == Kind.BOOL:
        return word in TRUE_WORDS
    if kind == Kind.DTYPE:
        return getattr(torch, tensor([0], text).dtype)
    if kind == Kind.INTS:
        items = re.findall(r"[-+\w]+", word)
        if items in (["same"], ["valid"]):
            return items[0]
        return tuple(item == "true" if item.isalpha() else int(item) for item in items)
    if kind == Kind.DEVICE:
        return text
    return int(text) if kind != Kind.FLOAT and re.fullmatch(r"[-+]?\d+", text) else float(text)


def spellings_of(op: Op, given: Arguments) -> Iterator[Spelling]:
    """A function that does not take the arguments raises TypeError when it is tried."""
    defaults = {k: value_of(op, k, text) for k, text in op.defaults.items() if text is not None}
    given = {k: v for k, v in given.items() if k not in defaults or not _is(v, defaults[k])}
    if "reduction" in defaults:  # torch.kl_div and its kin have another default
        given.setdefault("reduction", defaults["reduction"])
    name = ALIASES.get(op.__name__, op.__name__)
    if name in SPECIAL:
        yield SPECIAL[name](defaults | given)
        return
    bare = {k: v[0] if type(v) is tuple and len(v) == 1 else v for k, v in given.items()}
    for path, home in HOMES.items():
        if function := getattr(home, name, None):
            for kwargs in (bare, given, defaults | given):
                yield Spelling(f"{path}.{name}", function, (), kwargs)
    for aten_name, counterpart in counterparts_in(OPS[name]):
        packet = getattr(torch.ops.aten, aten_name)
        for overload in (getattr(packet, each) for each in packet.overloads()):
            renames = {"self": "input", **counterpart.renames}
            if (
                args := _bound(overload, renames, defaults | _implied(name, given), given)
            ) is not None:
                yield Spelling(str(overload), overload, *args)


def _is(value: Any, default: Any) -> bool:
    return not torch.is_tensor(value) and not isinstance(value, list) and bool(value == default)


def _implied(name: str, given: Arguments) -> Arguments:
    """ATen's arguments that Tenon's op works out for itself."""
    if "softmax_backward" in name:
        return {"input_dtype": given["output"].dtype}
    if "group_norm" in name:
        x = given["input"]
        return {"N": x.shape[0], "C": x.shape[1], "HxW": math.prod(x.shape[2:])}
    if name == "native_layer_norm_backward":
        return {"bias": given.get("weight")}  # only its shape is read
    return {}


def _bound(
    overload: Any, renames: dict[str, str], defaults: Arguments, given: Arguments
) -> tuple[tuple[Any, ...], Arguments] | None:
    """None unless the overload takes all that was given, and needs no more."""
    values, unused = defaults | given, set(given)
    args, kwargs = [], {}
    for argument in overload._schema.arguments:
        name, kind = renames.get(argument.name, argument.name) or argument.name, str(argument.type)
        unused.discard(name)
        value = _as_schema_wants(name, values.get(name), kind, argument.N)
        if value is None and argument.has_default_value():
            value = argument.default_value
        elif argument.is_out or not _fits(value, kind):
            return None
        if argument.kwarg_only:
            kwargs[argument.name] = value
        else:
            args.append(value)
    return None if unused else (tuple(args), kwargs)


def _as_schema_wants(name: str, value: Any, kind: str, length: int | None) -> Any:
    if name == "reduction" and value in REDUCTIONS:
        return REDUCTIONS.index(value)
    if type(value) is not tuple or len(value) != 1:
        return value
    return value * (length or 1) if "List" in kind else value[0]


def _fits(value: Any, kind: str) -> bool:
    if value is None:
        return kind.startswith("Optional")
    is_list = isinstance(value, list | tuple)
    has_tensors = torch.is_tensor(value) or isinstance(value, list)
    return is_list == ("List" in kind) and has_tensors == ("Tensor" in kind)


def _recurrent(name: str) -> Callable[[Arguments], Spelling]:
    def spell(x: Arguments) -> Spelling:
        state = (x["hx"], x["cx"]) if name == "lstm" else x["hx"]
        dropout, train = 0.0, False
        layers = x["params"], x["has_biases"], x["num_layers"], dropout, train
        args = x["input"], state, *layers, x["bidirectional"], x["batch_first"]
        return Spelling(f"torch.{name}", getattr(torch, name), args, {})

    return spell


# The ops whose arguments PyTorch arranges in another way.
SPECIAL: dict[str, Callable[[Arguments], Spelling]] = {
    "to": lambda x: Spelling(
        "Tensor.to", torch.Tensor.to, (x["input"], x["dtype"]), {"copy": True}
    ),
    **{name: _recurrent(name) for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")},
}
